"""MMPose components: the HCRN heads, the estimator, datasets, transforms and metrics."""

from mmbodyparse import _compat, backbones, losses, transforms  # noqa: F401

from .datasets.lsp import FigurePoseDataset, LSPDataset
from .datasets.part_targets import GeneratePartTarget, PartPoseDataset
from .datasets.transforms import PaintOver, RandomWindow, SuperviseAbsentJoints
from .evaluation.box_area_coco import BoxAreaCocoMetric
from .evaluation.torso_pck import TorsoPCK
from .heads.diffusion import diffuse
from .heads.hcrn_head import HCRNHead
from .heads.hcrn_part_head import HCRNPartHead
from .heads.hierarchy import Hierarchy
from .pose_estimators.topdown import BodyPoseEstimator

__all__ = [
    "BodyPoseEstimator",
    "BoxAreaCocoMetric",
    "FigurePoseDataset",
    "GeneratePartTarget",
    "HCRNHead",
    "HCRNPartHead",
    "Hierarchy",
    "LSPDataset",
    "PaintOver",
    "PartPoseDataset",
    "RandomWindow",
    "SuperviseAbsentJoints",
    "TorsoPCK",
    "diffuse",
]
