"""A dense person detector on a segmentor's own features.

Shapes: B images, a grid of h by w cells. Boxes are x0, y0, x1, y1 as fractions of the input.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from .attentive_head import resize_like

_INITIAL_SCORE_LOGIT = -3.0
_INITIAL_LOG_DISTANCE = 2.0  # about 7 cells from a cell to each side of its box
_MAX_LOG_DISTANCE = 6.0


def compute_box_overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalized IoU, each (B,h,w), of aligned boxes (B,4,h,w)."""

    def compute_area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).clamp(min=0).unbind(1)
        return width * height

    (low, high), (other_low, other_high) = first.chunk(2, dim=1), second.chunk(2, dim=1)
    intersection = compute_area(low.maximum(other_low), high.minimum(other_high))
    union = compute_area(low, high) + compute_area(other_low, other_high) - intersection + 1e-9
    hull = compute_area(low.minimum(other_low), high.maximum(other_high)) + 1e-9
    return intersection / union, intersection / union - (hull - union) / hull


@MODELS.register_module()
class PersonDetectionHead(BaseModule):
    """Predicts, in each cell, the box of the person that covers it, and a score.

    It goes in a `BodyPartSegmentor`'s `auxiliary_head`, and trains on the targets of
    `PackPersonInputs`. The score learns the box's IoU times the cell's centerness.

    Args:
        in_channels: Channels of the backbone's four levels. The grid is the second level's.
        channels: Channels of the convolutions on the two coarse levels; the grid has half.
        dilations: One residual 3x3 convolution on the coarse levels for each.
        score_loss_weight: Weight of the quality focal loss (Li et al. 2020).
        box_loss_weight: Weight of the generalized IoU loss.
        norm_cfg: The normalization layer. Default: SyncBN.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int = 128,
        dilations: Sequence[int] = (1, 2, 4),
        score_loss_weight: float = 0.5,
        box_loss_weight: float = 0.7,
        norm_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        self.score_loss_weight, self.box_loss_weight = score_loss_weight, box_loss_weight
        norm_cfg, grid_channels = norm_cfg or dict(type="SyncBN"), channels // 2
        self.grid_lateral = ConvModule(in_channels[1], grid_channels, 1, norm_cfg=norm_cfg)
        self.laterals = nn.ModuleList(
            ConvModule(count, channels, 1, norm_cfg=norm_cfg) for count in in_channels[2:]
        )
        self.convs = nn.ModuleList(
            ConvModule(channels, channels, 3, padding=rate, dilation=rate, norm_cfg=norm_cfg)
            for rate in dilations
        )
        self.top_down = ConvModule(channels, grid_channels, 1, norm_cfg=norm_cfg)
        self.grid_conv = ConvModule(grid_channels, grid_channels, 3, padding=1, norm_cfg=norm_cfg)
        self.final_layer = nn.Conv2d(grid_channels, 5, 1)
        nn.init.normal_(self.final_layer.weight, std=0.01)
        nn.init.constant_(self.final_layer.bias[:4], _INITIAL_LOG_DISTANCE)
        nn.init.constant_(self.final_layer.bias[4:], _INITIAL_SCORE_LOGIT)

    def _predict_maps(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the boxes (B,4,h,w) and the score logits (B,h,w), in float32."""
        x = self.laterals[0](inputs[2])
        x = x + resize_like(self.laterals[1](inputs[3]), x)
        for conv in self.convs:
            x = x + conv(x)
        grid = self.grid_lateral(inputs[1])
        outputs = self.final_layer(self.grid_conv(grid + resize_like(self.top_down(x), grid)))
        outputs = outputs.float()
        left, top, right, bottom = outputs[:, :4].clamp(max=_MAX_LOG_DISTANCE).exp().unbind(1)
        height, width = outputs.shape[2:]
        columns = torch.arange(width, device=outputs.device) + 0.5
        rows = torch.arange(height, device=outputs.device)[:, None] + 0.5
        sides = [
            (columns - left) / width,
            (rows - top) / height,
            (columns + right) / width,
            (rows + bottom) / height,
        ]
        return torch.stack(sides, dim=1), outputs[:, 4]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return one candidate per cell, (B,h*w,5): its box, and a score from 0 to 1."""
        boxes, logits = self._predict_maps(inputs)
        return torch.cat([boxes.clamp(0, 1), logits.sigmoid()[:, None]], dim=1).flatten(2).mT

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: list, train_cfg: dict | None = None
    ) -> dict[str, Tensor]:
        """Return `loss_score` and `loss_box`, given B samples with `gt_people`."""
        if "gt_people" not in batch_data_samples[0]:
            raise ValueError(
                "PersonDetectionHead needs the targets of PackPersonInputs in the training "
                "pipeline. To train without person ids, set model.auxiliary_head=None."
            )
        boxes, logits = self._predict_maps(inputs)
        targets = torch.stack([sample.gt_people.data for sample in batch_data_samples])
        targets = F.interpolate(targets, logits.shape[1:], mode="nearest-exact")
        centerness, weights = targets[:, 4], targets[:, 5]
        iou, generalized_iou = compute_box_overlaps(boxes, targets[:, :4])
        quality = centerness * iou.detach()
        focal_loss = (logits.sigmoid() - quality).square() * F.binary_cross_entropy_with_logits(
            logits, quality, reduction="none"
        )
        box_weights = weights * centerness
        normalizer = box_weights.sum().clamp(min=1)
        box_loss = (box_weights * (1 - generalized_iou)).sum() / normalizer
        return dict(
            loss_score=self.score_loss_weight * (weights * focal_loss).sum() / normalizer,
            loss_box=self.box_loss_weight * box_loss,
        )
