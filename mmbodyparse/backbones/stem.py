"""Adds the two high-resolution feature levels that a plain transformer lacks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from mmcv.cnn import ConvModule
from mmengine.model import BaseModule, ModuleList
from mmengine.registry import MODELS
from torch import Tensor

from .channels import infer_feature_channels


@MODELS.register_module()
class DetailStem(BaseModule):
    """A convolutional stem in parallel with an encoder, which together return four levels.

    Levels 1 and 2 are the stem's outputs at strides 4 and 8. Level 3 concatenates the first half
    of the encoder's feature maps, and level 4 the second half.

    Args:
        encoder: The config of a backbone that returns two or more feature maps of one size.
        channels: The stem's channel counts at strides 2, 4 and 8.
        norm_cfg: The stem's normalization layer; SyncBN by default.
        stem_init_cfg: The stem's `init_cfg`.
    """

    def __init__(
        self,
        encoder: dict,
        channels: Sequence[int] = (16, 32, 64),
        norm_cfg: dict | None = None,
        stem_init_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        self.encoder = MODELS.build(encoder)
        self.stem = ModuleList(init_cfg=stem_init_cfg)
        norm_cfg = norm_cfg or dict(type="SyncBN")
        for in_channels, out_channels in pairwise((3, *channels)):
            self.stem.append(
                ConvModule(in_channels, out_channels, 3, stride=2, padding=1, norm_cfg=norm_cfg)
            )
        widths = infer_feature_channels(self.encoder)
        half = len(widths) // 2
        self.feature_channels = [*channels[-2:], sum(widths[:half]), sum(widths[half:])]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Map normalized images (B,3,H,W) to four feature maps (B,C,h,w), the finest first."""
        features = self.encoder(images)
        stem_features = [images.contiguous(memory_format=torch.channels_last)]
        for conv in self.stem:
            stem_features.append(conv(stem_features[-1]))
        half = len(features) // 2
        return *stem_features[-2:], torch.cat(features[:half], 1), torch.cat(features[half:], 1)
