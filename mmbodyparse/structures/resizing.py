"""Resizing to a pixel count, shared by the MMSeg transform and the torch-free runtime."""

import cv2
import numpy as np

from .geometry import scale_size

_MIN_SIDE = 32  # the output stride of most backbones


def compute_area_scale(size: tuple[int, int], area: int, max_zoom: float = 2.5) -> float:
    """Return the scale factor that gives an image about `area` pixels.

    Args:
        size: The image's two side lengths.
        area: The target pixel count. A panorama may get up to four times as many, so that its
            short side reaches half of a square's.
        max_zoom: Upper bound of the scale factor.
    """
    scale_factor = (area / (size[0] * size[1])) ** 0.5
    return min(max(scale_factor, area**0.5 / 2 / min(size)), 2 * scale_factor, max_zoom)


def resize_to_area(image: np.ndarray, area: int, max_zoom: float = 2.5) -> np.ndarray:
    """Resize an image by the factor of `compute_area_scale`.

    Args:
        image: Shape (H, W, C) or (H, W).
        area: The target pixel count.
        max_zoom: Upper bound of the scale factor.

    Returns:
        The resized image, with no side under 32 pixels.
    """
    height, width = image.shape[:2]
    scale_factor = compute_area_scale((width, height), area, max_zoom)
    interpolation = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_LINEAR
    size = scale_size((width, height), scale_factor, _MIN_SIDE)
    return cv2.resize(image, size, interpolation=interpolation)
