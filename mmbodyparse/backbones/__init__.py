"""Backbones for both frameworks, registered in MMEngine's root registry."""

from .channels import infer_feature_channels
from .frozen import FixedViews, FrozenEncoder
from .stem import DetailStem
from .sync_batchnorm import convert_sync_batchnorm_if_distributed, revert_sync_batchnorm
from .timm_base import match_pretrained_normalization
from .timm_pyramid import TimmBackbone
from .timm_vit import TimmViT
from .vgg import VGG16FC7

__all__ = [
    "VGG16FC7",
    "DetailStem",
    "FixedViews",
    "FrozenEncoder",
    "TimmBackbone",
    "TimmViT",
    "convert_sync_batchnorm_if_distributed",
    "infer_feature_channels",
    "match_pretrained_normalization",
    "revert_sync_batchnorm",
]
