"""Transforms that both frameworks use, registered in MMEngine's root registry."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, LoadImageFromFile
from mmengine.registry import TRANSFORMS

from mmbodyparse.fileio.images import read_image


@TRANSFORMS.register_module()
class LoadUprightImage(LoadImageFromFile):
    """`LoadImageFromFile` that decodes with `read_image`, as `predict` does.

    Reads `img_path`. Writes `img` (H, W, 3) in BGR order, `img_shape` and `ori_shape`.

    Args:
        to_float32: Whether to convert the image from uint8 to float32.
    """

    def __init__(self, to_float32: bool = False) -> None:
        super().__init__(to_float32=to_float32)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Load the image, unless an earlier step has supplied it."""
        if (image := results.get("img")) is None:
            image = cv2.cvtColor(read_image(results["img_path"]), cv2.COLOR_RGB2BGR)
        results["img"] = image.astype(np.float32) if self.to_float32 else image
        results["img_shape"] = results["ori_shape"] = image.shape[:2]
        return results


@TRANSFORMS.register_module()
class RandomToneCurve(BaseTransform):
    """Random exposure, gamma and white balance as one lookup table. Reads and writes `img`.

    Args:
        prob: Probability of applying the curve.
        strength: Largest absolute logarithm of the gain and of the gamma. The gain of each
            channel varies by a further third of it.
        gray_prob: Probability of converting the BGR image to gray, independent of `prob`.
    """

    def __init__(self, prob: float = 0.7, strength: float = 0.35, gray_prob: float = 0.05) -> None:
        self.prob, self.strength, self.gray_prob = prob, strength, gray_prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Change the colors of the uint8 image."""
        image = results["img"]
        if np.random.rand() < self.prob:
            gain, gamma = np.exp(np.random.uniform(-1, 1, 2) * self.strength)
            channel_gains = gain * np.exp(np.random.uniform(-1, 1, 3) * self.strength / 3)
            curves = 255 * np.linspace(0, 1, 256)[:, None, None] ** gamma * channel_gains
            image = cv2.LUT(image, curves.clip(0, 255).round().astype(np.uint8))
        if np.random.rand() < self.gray_prob:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        results["img"] = image
        return results
