"""MMSegmentation components: decode heads, segmentors, datasets, transforms and metrics."""

from mmbodyparse import _compat, backbones, losses, transforms  # noqa: F401

from .datasets.augmentation import RandomAffineCrop
from .datasets.body_parts import (
    ATRDataset,
    BodyPartDataset,
    CIHPDataset,
    FigureDataset,
    LIPPartDataset,
    PascalPersonPartDataset,
)
from .datasets.person_targets import LoadPersonIds, PackPersonInputs
from .datasets.transforms import LoadPartMask, RandomPartFlip, ResizeToArea
from .decode_heads.attentive_head import AttentiveDecoderHead
from .decode_heads.person_head import PersonDetectionHead
from .evaluation.part_iou import PartIoUMetric
from .evaluation.person_metrics import InstanceParsingMetric, PersonCocoMetric
from .segmentors.encoder_decoder import BodyPartSegmentor
from .segmentors.tta import PartTTAModel

__all__ = [
    "ATRDataset",
    "AttentiveDecoderHead",
    "BodyPartDataset",
    "BodyPartSegmentor",
    "CIHPDataset",
    "FigureDataset",
    "InstanceParsingMetric",
    "LIPPartDataset",
    "LoadPartMask",
    "LoadPersonIds",
    "PackPersonInputs",
    "PartIoUMetric",
    "PartTTAModel",
    "PascalPersonPartDataset",
    "PersonCocoMetric",
    "PersonDetectionHead",
    "RandomAffineCrop",
    "RandomPartFlip",
    "ResizeToArea",
]
