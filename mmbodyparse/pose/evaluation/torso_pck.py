"""PCK relative to the torso, as LSP results are reported."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmpose.evaluation.functional import keypoint_pck_accuracy
from mmpose.registry import METRICS

from mmbodyparse.structures.names import split_side


@METRICS.register_module()
class TorsoPCK(BaseMetric):
    """The percentage of joints within `thr` times the distance from left shoulder to right hip.

    Reports `PCK`, and `PCK/wrist` and so on with both sides averaged. A person whose torso is
    not labeled is excluded.

    Args:
        thr: The distance threshold, as a fraction of the torso's length.
        **kwargs: As for `BaseMetric`.
    """

    default_prefix = ""

    def __init__(self, thr: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.thr = thr

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            target = sample["gt_instances"]
            is_labeled = target["keypoints_visible"].reshape(*target["keypoints"].shape[:2], -1)
            predicted = sample["pred_instances"]["keypoints"]
            self.results.append((predicted, target["keypoints"], is_labeled[..., 0] > 0))

    def compute_metrics(self, results: list) -> dict[str, float]:
        predicted, target, is_labeled = map(np.concatenate, zip(*results, strict=True))
        ids = self.dataset_meta["keypoint_name2id"]
        shoulder, hip = ids["left_shoulder"], ids["right_hip"]
        torso_lengths = np.linalg.norm(target[:, shoulder] - target[:, hip], axis=1)
        is_labeled = is_labeled & is_labeled[:, [shoulder, hip]].all(axis=1, keepdims=True)
        joint_accuracies, mean, _ = keypoint_pck_accuracy(
            predicted, target, is_labeled, self.thr, np.stack([torso_lengths] * 2, axis=1)
        )
        accuracies: dict[str, list[float]] = {}
        for name, index in ids.items():
            if joint_accuracies[index] >= 0:
                _, joint_type = split_side(name)
                accuracies.setdefault(f"PCK/{joint_type}", []).append(joint_accuracies[index])
        metrics = {"PCK": mean, **accuracies}
        return {name: 100 * float(np.mean(values)) for name, values in metrics.items()}
