"""Keypoint AP for benchmarks that have no segmentation areas."""

from typing import Any

from mmpose.evaluation import CocoMetric
from mmpose.registry import METRICS

_BOX_AREA_FACTOR = 0.53  # as in xtcocotools and CrowdPose's evaluation


@METRICS.register_module()
class BoxAreaCocoMetric(CocoMetric):
    """The AP of AI Challenger and CrowdPose, whose OKS scale derives from the person's box.

    It gives the AP of `CocoMetric(use_area=False)` without requiring xtcocotools.

    Args:
        ann_file: The ground truth, in COCO's format.
        **kwargs: As for `CocoMetric`.
    """

    def __init__(self, ann_file: str, **kwargs: Any) -> None:
        super().__init__(ann_file, **kwargs)
        for annotation in self.coco.anns.values():
            _, _, width, height = annotation["bbox"]
            annotation["area"] = _BOX_AREA_FACTOR * width * height
            labeled_count = sum(flag > 0 for flag in annotation["keypoints"][2::3])
            annotation.setdefault("num_keypoints", labeled_count)
            annotation.setdefault("iscrowd", 0)
