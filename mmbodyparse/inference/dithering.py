"""Keeps a parser from mistaking a uniform gray region for the padding of its training crops.

A parser whose loss ignored that padding, such as a pretrained one, may predict any class there.
"""

import cv2
import numpy as np

_WINDOW = np.ones((29, 29), np.uint8)  # contains a whole patch of a vision transformer
_COLOR_RANGE = (64,) * 3, (224,) * 3  # around the padding's color; excludes clipped pixels
_AMPLITUDE = 3


def dither_uniform_regions(image: np.ndarray) -> np.ndarray:
    """Add seeded noise to the mid-tone regions of `image`, RGB uint8 (H,W,3), that have one value.

    Returns:
        A copy or, if there is no such region, as in most photos, `image` itself.
    """
    is_uniform = cv2.morphologyEx(cv2.extractChannel(image, 1), cv2.MORPH_GRADIENT, _WINDOW) == 0
    if is_uniform.any():
        is_uniform &= cv2.inRange(image, *_COLOR_RANGE) > 0
    if not is_uniform.any():
        return image
    mask = cv2.dilate(is_uniform.view(np.uint8), _WINDOW)
    noise = np.random.default_rng(0).integers(-_AMPLITUDE, _AMPLITUDE + 1, mask.shape, np.int8)
    return cv2.add(image, cv2.merge([noise * mask.view(np.int8)] * 3), dtype=cv2.CV_8U)
