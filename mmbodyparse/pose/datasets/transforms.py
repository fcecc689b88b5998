"""Pose augmentations that simulate truncation, occlusion and imprecise person boxes."""

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmpose.registry import TRANSFORMS

_MIN_EXTENT = 24  # pixels


@TRANSFORMS.register_module()
class RandomWindow(BaseTransform):
    """Keeps a random window around the person, and sets the rest of the image to black.

    For training only: it goes after any flip and before `GetBBoxCenterScale`. Reads `img`,
    `keypoints`, `keypoints_visible` and `upper_body_ids`; writes `img`, `bbox`,
    `keypoints_visible` and `keypoints_absent`. If the sample has `box_is_person`, the window
    derives from `bbox`, and otherwise from the joints.

    Args:
        margin: Range of each side's margin around the joints, as a fraction of their extent.
        cut_prob: Probability that a window around the joints truncates the body, mostly from
            below.
        box_margin: Range of each side's margin around `bbox`, as a fraction of its longer side.
        box_jitter: Standard deviation of a further shift of each side of `bbox`, as a fraction
            of its width or height.
    """

    def __init__(
        self,
        margin: tuple[float, float] = (0.04, 0.25),
        cut_prob: float = 0.3,
        box_margin: tuple[float, float] = (0.04, 0.12),
        box_jitter: float = 0.07,
    ) -> None:
        self.margin, self.cut_prob = margin, cut_prob
        self.box_margin, self.box_jitter = box_margin, box_jitter

    def _sample_box_window(self, box: np.ndarray) -> np.ndarray:
        size = box[1] - box[0]
        margins = np.random.uniform(*self.box_margin, size=(2, 2)) * size.max() * [[-1], [1]]
        return box + margins + np.random.normal(0, self.box_jitter, (2, 2)) * size

    def _sample_joint_window(
        self, joints: np.ndarray, is_labeled: np.ndarray, upper_body_ids: list[int]
    ) -> np.ndarray:
        low, high = joints[is_labeled].min(axis=0), joints[is_labeled].max(axis=0)
        is_kept, limit = is_labeled, np.full(2, np.inf)
        if np.random.rand() < self.cut_prob:
            axis = int(np.random.rand() < 0.85)
            limit[axis] = low[axis] + np.random.uniform(0.25, 0.85) * (high - low)[axis]
            is_kept = is_labeled & (joints < limit).all(axis=1)
            if is_kept[upper_body_ids].sum() < 3:
                is_kept, limit = is_labeled, np.full(2, np.inf)
        low, high = joints[is_kept].min(axis=0), joints[is_kept].max(axis=0)
        high = np.where(np.isfinite(limit), limit, high)
        extent = max((high - low).max(), _MIN_EXTENT)
        margins = np.random.uniform(*self.margin, size=(2, 2)) * extent
        return np.stack([low - margins[0], np.minimum(high + margins[1], limit)])

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Apply the window, and mark the labeled joints outside it as absent."""
        joints, is_labeled = results["keypoints"][0], results["keypoints_visible"][0] > 0
        image = results["img"]
        window = bounds = np.array([[0, 0], image.shape[1::-1]])
        if results.get("box_is_person"):
            window = self._sample_box_window(results["bbox"].reshape(2, 2))
        elif is_labeled.sum() >= 4:
            window = self._sample_joint_window(joints, is_labeled, results["upper_body_ids"])
        window = window.clip(*bounds).round().astype(int)
        if (window[1] <= window[0]).any():
            window = bounds
        (left, top), (right, bottom) = window
        results["img"] = np.zeros_like(image)
        results["img"][top:bottom, left:right] = image[top:bottom, left:right]
        is_absent = is_labeled & ((joints < window[0] - 1) | (joints > window[1] + 1)).any(axis=1)
        results["bbox"] = window.reshape(1, 4).astype(np.float32)
        results["keypoints_absent"] = is_absent[None]
        results["keypoints_visible"] = (is_labeled & ~is_absent)[None].astype(np.float32)
        return results


@TRANSFORMS.register_module()
class SuperviseAbsentJoints(BaseTransform):
    """Trains joints outside the `RandomWindow` toward empty heatmaps, so that they score low.

    Goes after `GenerateTarget`. Reads `keypoints_absent`; writes `keypoint_weights`.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Set the loss weight of each absent joint to 1."""
        weights = np.where(results["keypoints_absent"], 1, results["keypoint_weights"])
        results["keypoint_weights"] = weights.astype(np.float32)
        return results


@TRANSFORMS.register_module()
class PaintOver(BaseTransform):
    """Occludes a joint with a square of one color. Reads `keypoints`; writes `img`.

    Args:
        joint: The index of the joint to occlude in mid gray, for a repeatable test. Default: a
            random labeled joint, in a random color.
        size: Range of the square's side, as a fraction of the joints' extent.
        prob: Probability of applying the transform.
    """

    def __init__(
        self, joint: int | None = None, size: tuple[float, float] = (0.1, 0.3), prob: float = 1.0
    ) -> None:
        self.joint, self.size, self.prob = joint, size, prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Draw the square on a copy of the image."""
        joints = results["keypoints"][0][results["keypoints_visible"][0] > 0]
        joints = joints[(joints >= 0).all(axis=1)]
        if len(joints) == 0 or np.random.rand() >= self.prob:
            return results
        radius = np.random.uniform(*self.size) * np.ptp(joints, axis=0).max() / 2
        if self.joint is None:
            center = joints[np.random.randint(len(joints))] + np.random.uniform(-radius, radius, 2)
            color = np.random.randint(256, size=3)
        else:
            center, color = results["keypoints"][0, self.joint], np.full(3, 128)
        corners = np.round([center - radius, center + radius]).clip(0).astype(int)
        (left, top), (right, bottom) = corners
        results["img"] = results["img"].copy()
        results["img"][top:bottom, left:right] = color
        return results
