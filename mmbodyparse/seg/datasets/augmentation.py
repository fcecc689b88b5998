"""Training augmentations that each take one pass over the output pixels."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmbodyparse.structures.classes import IGNORE_INDEX

_PAD_COLOR = (104, 116, 124)  # ImageNet's mean, in BGR


@TRANSFORMS.register_module()
class RandomAffineCrop(BaseTransform):
    """Random scale, rotation and crop as one affine warp.

    Reads and writes `img` and every map in `seg_fields`; writes `img_shape`.

    Args:
        crop_size: The output's height and width.
        area: The pixel count to which the whole image is scaled before `ratio_range` applies.
        ratio_range: Bounds of a log-uniform scale factor.
        max_zoom: Upper bound of the scale factor that `area` implies.
        rotate_prob: Probability of a rotation by at most `degree`.
        degree: Largest angle of that rotation, in degrees.
        any_angle_prob: Probability of a rotation by any angle instead.
        foreground_prob: Probability that the crop is placed around a random foreground pixel.
        seg_pad_val: The label of the gray padding. With 255, which the loss ignores, a model may
            predict any class on a uniform gray backdrop.
    """

    def __init__(
        self,
        crop_size: tuple[int, int],
        area: int,
        ratio_range: tuple[float, float] = (0.6, 1.5),
        max_zoom: float = 2.5,
        rotate_prob: float = 0.3,
        degree: float = 25,
        any_angle_prob: float = 0.08,
        foreground_prob: float = 0.6,
        seg_pad_val: int = 0,
    ) -> None:
        self.crop_size, self.area, self.ratio_range = crop_size, area, ratio_range
        self.max_zoom, self.foreground_prob = max_zoom, foreground_prob
        self.seg_pad_val = seg_pad_val
        self.rotate_prob, self.degree, self.any_angle_prob = rotate_prob, degree, any_angle_prob

    def _sample_angle(self) -> float:
        draw = np.random.rand()
        if draw < self.any_angle_prob:
            return np.random.uniform(-180, 180)
        is_rotated = draw < self.any_angle_prob + self.rotate_prob
        return np.random.uniform(-self.degree, self.degree) if is_rotated else 0.0

    def _sample_center(self, labels: np.ndarray, half_size: np.ndarray) -> np.ndarray:
        """Return the crop's center x, y, such that the crop has as little padding as possible."""
        low, high = np.sort([half_size, labels.shape[::-1] - half_size], axis=0) - 0.5
        stride = 4
        sampled = labels[::stride, ::stride]
        foreground = np.argwhere((sampled != 0) & (sampled != IGNORE_INDEX))
        if len(foreground) == 0 or np.random.rand() >= self.foreground_prob:
            return np.random.uniform(low, high)
        pixel = stride * foreground[np.random.randint(len(foreground)), ::-1]
        return (pixel + np.random.uniform(-0.6, 0.6, 2) * half_size).clip(low, high)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Warp the image and its label maps by one random matrix."""
        labels, size = results["gt_seg_map"], tuple(self.crop_size[::-1])
        scale_factor = min((self.area / labels.size) ** 0.5, self.max_zoom)
        scale_factor *= np.exp(np.random.uniform(*np.log(self.ratio_range)))
        center = self._sample_center(labels, np.divide(size, 2 * scale_factor))
        matrix = cv2.getRotationMatrix2D(center.tolist(), self._sample_angle(), scale_factor)
        matrix[:, 2] += np.subtract(size, 1) / 2 - center
        results["img"] = cv2.warpAffine(results["img"], matrix, size, borderValue=_PAD_COLOR)
        for key in results["seg_fields"]:
            results[key] = cv2.warpAffine(
                results[key], matrix, size, flags=cv2.INTER_NEAREST, borderValue=self.seg_pad_val
            )
        results["img_shape"] = tuple(self.crop_size)
        return results
