"""HCRN with a second branch that segments the body parts in its crop.

Shapes: B crops, C of Pascal's classes, part maps of h by w cells that tile the crop.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmpose.models.heads import HeatmapHead
from mmpose.registry import MODELS
from torch import Tensor, nn

from mmbodyparse.structures.classes import IGNORE_INDEX, PASCAL

from .hcrn_head import HCRNHead

_CROSS_ENTROPY = dict(type="mmseg.CrossEntropyLoss", avg_non_ignore=True)
_PART_LOSSES = (_CROSS_ENTROPY, dict(type="BatchedLovaszLoss"))
_OWNERSHIP_LOSS = dict(_CROSS_ENTROPY, use_sigmoid=True)


def _apply_loss(module: nn.Module, logits: Tensor, labels: Tensor) -> Tensor:
    """Average over the labeled cells, which are counted on the device."""
    valid_count = (labels != IGNORE_INDEX).sum().clamp(min=1)
    return module(logits, labels, avg_factor=valid_count, ignore_index=IGNORE_INDEX).sum()


@MODELS.register_module()
class HCRNPartHead(HCRNHead):
    """An `HCRNHead` that also predicts part maps and, optionally, an ownership map.

    The part maps are not trained on skirts, which keypoint datasets rarely show; the fusion takes
    those from the parser.

    The ownership map says whether a body pixel belongs to the person of the crop's box. Both
    train on the targets of `GeneratePartTarget`. `predict` sets `part_logits` (C,h,w) and
    `ownership_logits` (1,h,w) on each sample.

    Args:
        in_channels: Channels of the backbone's last map.
        part_channels: Channels of the deconvolutions, each of which doubles the map's size.
        predict_ownership: Add the ownership map.
        loss_parts: Configs of MMSeg-style losses on the part maps. Default: cross-entropy and
            Lovász.
        loss_ownership: Config of the loss on the ownership map. Default: binary cross-entropy.
        part_loss_weight: Weight of all these losses.
        **kwargs: As for `HCRNHead`.
    """

    def __init__(
        self,
        in_channels: int,
        part_channels: Sequence[int] = (128, 64),
        predict_ownership: bool = False,
        loss_parts: Sequence[dict] = _PART_LOSSES,
        loss_ownership: dict = _OWNERSHIP_LOSS,
        part_loss_weight: float = 2.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(in_channels, **kwargs)
        self.part_loss_weight = part_loss_weight
        self.auxiliary_head = HeatmapHead(
            in_channels,
            len(PASCAL),
            deconv_out_channels=part_channels,
            deconv_kernel_sizes=[4] * len(part_channels),
            init_cfg=[],
        )
        self.ownership_layer = nn.Conv2d(part_channels[-1], 1, 1) if predict_ownership else None
        self.loss_parts = [MODELS.build(config) for config in loss_parts]
        self.loss_ownership = MODELS.build(loss_ownership)

    def _predict_maps(self, feats: Sequence[Tensor]) -> dict[str, Tensor]:
        features = self.auxiliary_head.deconv_layers(feats[-1])
        outputs = dict(part_logits=self.auxiliary_head.final_layer(features).float())
        if self.ownership_layer is not None:
            outputs["ownership_logits"] = self.ownership_layer(features).float()
        return outputs

    def forward_outputs(self, feats: Sequence[Tensor]) -> dict[str, Tensor]:
        """Run both branches without decoding, in a form that ONNX can trace.

        Args:
            feats: The backbone's maps, of which the last is used.

        Returns:
            `heatmaps` (B,K,H,W), `part_logits` (B,C,h,w) and, with `predict_ownership`,
            `ownership_logits` (B,1,h,w).
        """
        return dict(heatmaps=self(feats), **self._predict_maps(feats))

    def loss(
        self, feats: Sequence[Tensor], batch_data_samples: list, train_cfg: dict | None = None
    ) -> dict[str, Tensor]:
        """Return `HCRNHead`'s losses, `loss_parts` and, if predicted, `loss_ownership`."""
        losses = super().loss(feats, batch_data_samples, train_cfg)
        outputs = self._predict_maps(feats)
        targets = [sample.gt_instance_labels.part_targets for sample in batch_data_samples]
        labels, ownership = torch.cat(targets).long().transpose(0, 1).contiguous()
        labels = labels.masked_fill(labels >= len(PASCAL), IGNORE_INDEX)
        losses["loss_parts"] = self.part_loss_weight * sum(
            _apply_loss(module, outputs["part_logits"], labels) for module in self.loss_parts
        )
        if self.ownership_layer is not None:
            loss = _apply_loss(self.loss_ownership, outputs["ownership_logits"][:, 0], ownership)
            losses["loss_ownership"] = self.part_loss_weight * loss
        return losses

    def predict(self, feats: Any, batch_data_samples: list, test_cfg: dict | None = None) -> Any:
        """As `HeatmapHead.predict`; under `flip_test` the maps are averaged over both views."""
        test_cfg = test_cfg or {}
        if test_cfg.get("flip_test"):
            original, flipped = map(self._predict_maps, feats)
            outputs = {name: (original[name] + flipped[name].flip(3)) / 2 for name in original}
        else:
            outputs = self._predict_maps(feats)
        for name, maps in outputs.items():
            for sample, sample_maps in zip(batch_data_samples, maps.detach(), strict=True):
                sample.set_field(sample_maps, name)
        return super().predict(feats, batch_data_samples, test_cfg)
