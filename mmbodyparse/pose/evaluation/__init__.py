"""Pose metrics."""

from .box_area_coco import BoxAreaCocoMetric
from .torso_pck import TorsoPCK

__all__ = ["BoxAreaCocoMetric", "TorsoPCK"]
