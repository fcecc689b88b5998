"""The attentive decoder of "Graph-Boosted Attentive Network for Semantic Body Parsing" (2.1).

Shapes: B images, C classes. Lists of maps run from layer 1 (finest) to layer 4 (coarsest).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn

from .contours import compute_contour_targets

LAYER_COUNT = 4


def resize_like(source: Tensor, target: Tensor, align_corners: bool = False) -> Tensor:
    """Resize `source` (B,C,h,w) bilinearly to the height and width of `target`."""
    return F.interpolate(source, target.shape[2:], mode="bilinear", align_corners=align_corners)


def apply_semantic_attention(maps: Sequence[Tensor], align_corners: bool = False) -> list[Tensor]:
    """Compute F'_i = sigmoid(F_i + F'_(i+1)) * F_i, from the last layer to the first.

    Args:
        maps: The class logits F_i of each layer, (B,C,H_i,W_i).
        align_corners: As for `torch.nn.functional.interpolate`.

    Returns:
        The maps F'_i, with the shapes of `maps`.
    """
    attended = [maps[-1].sigmoid() * maps[-1]]
    for current in reversed(maps[:-1]):
        coarser = resize_like(attended[0], current, align_corners)
        attended.insert(0, (current + coarser).sigmoid() * current)
    return attended


def apply_contour_attention(
    maps: Sequence[Tensor], gates: Sequence[nn.Module], align_corners: bool = False
) -> list[Tensor]:
    """Compute F'_i = sigmoid(conv([F_i, F'_(i-1)])) * F_i, from the first layer to the last.

    Args:
        maps: The contour logits F_i of each layer, (B,1,H_i,W_i).
        gates: The convolution of each layer after the first.
        align_corners: As for `torch.nn.functional.interpolate`.

    Returns:
        The maps F'_i, with the shapes of `maps`.
    """
    attended = [maps[0].sigmoid() * maps[0]]
    for index, gate in enumerate(gates, 1):
        finer = resize_like(attended[-1], maps[index], align_corners)
        attended.append(gate(torch.cat([maps[index], finer], dim=1)).sigmoid() * maps[index])
    return attended


class DecoderOutputs(NamedTuple):
    """The final logits (B,C,H,W), and each layer's class and contour logits at its own size."""

    logits: Tensor
    semantic: list[Tensor]
    contour: list[Tensor]


@MODELS.register_module()
class AttentiveDecoderHead(BaseDecodeHead):
    """Four layers with semantic and contour branches, joined by two attention flows.

    Args:
        in_channels: Channels of the four input levels, finest first.
        channels: Channels of all four layers, or of each.
        num_convs: Number of 3x3 convolutions in each layer.
        semantic_attention: Gate each layer's class logits by those of the next coarser layer.
        contour_attention: Gate each layer's contour logits by those of the next finer layer.
        top_down: Also add each layer's features to those of the next finer layer.
        loss_layers: Config of the loss on each layer's class logits. Default: cross-entropy.
        loss_contour: Config of the loss on each layer's contour logits, which is called with
            class-balancing pixel weights. Default: binary cross-entropy.
        layer_loss_weight: Weight of the mean of `loss_layers` over the layers.
        contour_loss_weight: Weight of the mean of `loss_contour` over the layers.
        **kwargs: As for `BaseDecodeHead`. `loss_decode` applies to the final logits.

    Example:
        >>> head = AttentiveDecoderHead([8, 16, 32, 64], num_classes=7, norm_cfg=dict(type="BN"))
        >>> levels = [torch.rand(2, 8 * 2**i, 32 // 2**i, 32 // 2**i) for i in range(4)]
        >>> tuple(head(levels).shape)
        (2, 7, 32, 32)
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        channels: int | Sequence[int] = (48, 96, 192, 192),
        *,
        num_convs: int = 2,
        semantic_attention: bool = True,
        contour_attention: bool = True,
        top_down: bool = True,
        loss_layers: dict | None = None,
        loss_contour: dict | None = None,
        layer_loss_weight: float = 0.4,
        contour_loss_weight: float = 0.2,
        **kwargs: Any,
    ) -> None:
        widths = [channels] * LAYER_COUNT if isinstance(channels, int) else list(channels)
        if isinstance(in_channels, int) or {len(in_channels), len(widths)} != {LAYER_COUNT}:
            raise ValueError(
                f"AttentiveDecoderHead needs four levels; got in_channels={in_channels} and "
                f"channels={channels}. Set the backbone's out_indices to four stages."
            )
        defaults = dict(
            in_index=list(range(LAYER_COUNT)),
            input_transform="multiple_select",
            norm_cfg=dict(type="SyncBN"),
            dropout_ratio=0,
        )
        super().__init__(list(in_channels), widths[0], **{**defaults, **kwargs})
        self.semantic_attention, self.contour_attention = semantic_attention, contour_attention
        self.layer_loss_weight, self.contour_loss_weight = layer_loss_weight, contour_loss_weight

        self.laterals = nn.ModuleList()
        self.top_down = nn.ModuleList()
        self.bodies = nn.ModuleList()
        self.semantic = nn.ModuleList()
        self.contour = nn.ModuleList()
        self.contour_gates = nn.ModuleList()
        for index, width in enumerate(widths):
            self.laterals.append(self._build_conv(in_channels[index], width, 1))
            convs = [self._build_conv(width, width, 3) for _ in range(num_convs)]
            self.bodies.append(nn.Sequential(*convs))
            self.semantic.append(nn.Conv2d(width, self.out_channels, 1))
            self.contour.append(nn.Conv2d(width, 1, 1))
            if index > 0 and top_down:
                self.top_down.append(self._build_conv(width, widths[index - 1], 1))
            if index > 0 and contour_attention:
                self.contour_gates.append(nn.Conv2d(2, 1, 1))
        # Softmax cancels a contour added to every class, so a learned layer follows the sum.
        self.fusion = self._build_conv(LAYER_COUNT * self.out_channels, self.channels, 3)
        cross_entropy = dict(type="mmseg.CrossEntropyLoss", avg_non_ignore=True)
        self.loss_layers = MODELS.build(loss_layers or cross_entropy)
        self.loss_contour = MODELS.build(loss_contour or dict(cross_entropy, use_sigmoid=True))

    def _build_conv(self, in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
        return ConvModule(
            in_channels,
            out_channels,
            kernel_size,
            padding=kernel_size // 2,
            conv_cfg=self.conv_cfg,
            norm_cfg=self.norm_cfg,
            act_cfg=self.act_cfg,
        )

    def decode_features(self, inputs: Sequence[Tensor]) -> DecoderOutputs:
        """Run the four layers, both attention flows and the fusion.

        Args:
            inputs: The backbone's maps, each (B,in_channels[i],H_i,W_i).

        Returns:
            The final logits at the finest level's size, and the deeply supervised logits.
        """
        levels = self._transform_inputs(inputs)
        features: list[Tensor] = []
        for index in reversed(range(LAYER_COUNT)):
            x = self.laterals[index](levels[index].contiguous(memory_format=torch.channels_last))
            if features and self.top_down:
                x = x + resize_like(self.top_down[index](features[0]), x, self.align_corners)
            features.insert(0, x + self.bodies[index](x))
        semantic = [self.semantic[index](x) for index, x in enumerate(features)]
        contour = [self.contour[index](x) for index, x in enumerate(features)]
        class_maps, contour_maps = semantic, contour
        if self.semantic_attention:
            class_maps = apply_semantic_attention(semantic, self.align_corners)
        if self.contour_attention:
            contour_maps = apply_contour_attention(contour, self.contour_gates, self.align_corners)
        fused = [
            resize_like(class_maps[index] + contour_maps[index], features[0], self.align_corners)
            for index in range(LAYER_COUNT)
        ]
        correction = self.cls_seg(self.fusion(torch.cat(fused, dim=1)))
        return DecoderOutputs(class_maps[0].float() + correction.float(), semantic, contour)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Return the logits (B,C,H,W) of the backbone's maps, at the finest level's size."""
        return self.decode_features(inputs).logits

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: list, train_cfg: dict | None = None
    ) -> dict[str, Tensor]:
        """Decode the backbone's maps and return the losses of `loss_by_feat`, in float32."""
        outputs = self.decode_features(inputs)
        with torch.autocast(outputs.logits.device.type, enabled=False):
            return self.loss_by_feat(outputs, batch_data_samples)

    def loss_by_feat(self, outputs: DecoderOutputs, batch_data_samples: list) -> dict[str, Tensor]:
        """Compute all losses at the finest level's size, without synchronizing with the host.

        Args:
            outputs: The result of `decode_features`.
            batch_data_samples: B samples with `gt_sem_seg`, which is subsampled to that size.

        Returns:
            The scalars of `loss_decode` by name, `loss_layers`, `loss_contour` and `acc_seg`.
        """
        logits, ignore_index = outputs.logits, self.ignore_index
        labels = self._stack_batch_gt(batch_data_samples).float()
        labels = F.interpolate(labels, logits.shape[2:], mode="nearest-exact").long()
        pixel_weights = None if self.sampler is None else self.sampler.sample(logits, labels)
        labels = labels[:, 0]
        valid_count = (labels != ignore_index).sum().clamp(min=1)

        def apply_loss(module: nn.Module, maps: Tensor, **options: Any) -> Tensor:
            if getattr(module, "avg_non_ignore", False) and module.class_weight is None:
                options["avg_factor"] = valid_count  # or the loss would count them on the host
            # MMSeg's LovaszLoss returns an empty tensor if every pixel is ignored.
            return module(maps, labels, ignore_index=ignore_index, **options).sum()

        losses: dict[str, Tensor] = {}
        is_list = isinstance(self.loss_decode, nn.ModuleList)
        for module in self.loss_decode if is_list else [self.loss_decode]:
            value = apply_loss(module, logits, weight=pixel_weights)
            losses[module.loss_name] = losses.get(module.loss_name, 0) + value

        contours, weights = compute_contour_targets(labels, ignore_index)
        layer_losses, contour_losses = [], []
        for index in range(LAYER_COUNT):
            semantic = resize_like(outputs.semantic[index].float(), logits, self.align_corners)
            contour = resize_like(outputs.contour[index].float(), logits, self.align_corners)
            layer_losses.append(apply_loss(self.loss_layers, semantic))
            contour_losses.append(
                self.loss_contour(contour[:, 0], contours, weights, avg_factor=labels.numel())
            )
        losses["loss_layers"] = self.layer_loss_weight * torch.stack(layer_losses).mean()
        losses["loss_contour"] = self.contour_loss_weight * torch.stack(contour_losses).mean()
        losses["acc_seg"] = 100 * (logits.detach().max(dim=1).indices == labels).sum() / valid_count
        return losses
