"""The hierarchical contextual refinement network (HCRN) as an MMPose head.

Shapes: B images, K joints, heatmaps of H by W.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from mmpose.evaluation.functional import pose_pck_accuracy
from mmpose.models.heads import HeatmapHead
from mmpose.registry import MODELS
from mmpose.utils.tensor_utils import to_numpy
from torch import Tensor, nn

from .diffusion import diffuse
from .hierarchy import Hierarchy

# Step 4's initial weights for the joint's and the parent's map, and its bias. Both are near the
# identity, because "probability" mixing does not converge from small weights.
_INITIAL_MIX = {"logit": (1.0, 1.0, -0.5), "probability": (8.0, 2.0, -6.0)}
_BACKGROUND_LOGIT = -4.5


class RefinementLayer(nn.Module):
    """Steps 2 to 4 of the contextual refinement units of one layer of joints, batched.

    Args:
        joint_count: The number of joints in the layer, N.
        radius: As for `HCRNHead`.
        mixing: As for `HCRNHead`.
    """

    def __init__(self, joint_count: int, radius: int, mixing: str) -> None:
        super().__init__()
        self.radius, self.mixing = radius, mixing
        curvature = 0.25 / max(radius, 1) ** 2
        # `deformation` is scaled by radius and radius², so that its weights learn at one rate.
        self.register_buffer("unit", max(radius, 1) ** torch.tensor([1.0, 1, 2, 2]), False)
        self.deformation = nn.Parameter(
            (torch.tensor([0, 0, curvature, curvature]) * self.unit).repeat(joint_count, 1)
        )
        self.mix = nn.Parameter(torch.tensor(_INITIAL_MIX[mixing]).repeat(joint_count, 1))

    def forward(self, logits: Tensor, parents: Tensor) -> Tensor:
        """Refine initial `logits` (B,N,H,W) with the final heatmaps of their `parents`."""
        context = diffuse(parents, self.deformation / self.unit, self.radius)
        initial = logits if self.mixing == "logit" else logits.sigmoid()
        # A 1x1 convolution over the stack of two maps, with separate weights for each joint.
        initial_weight, context_weight, bias = self.mix[..., None, None].unbind(1)
        return (initial_weight * initial + context_weight * context + bias).sigmoid()


@MODELS.register_module()
class HCRNHead(HeatmapHead):
    """`HeatmapHead` whose maps are refined layer by layer down a tree of joints.

    Args:
        in_channels: Channels of the backbone's last map.
        out_channels: The number of joints; by default the hierarchy's.
        hierarchy: A preset's name or a tree; see `Hierarchy.from_config`.
        radius: The diffusion's radius, in heatmap cells. To reach from the neck to the hips, it
            must exceed a quarter of the heatmap's height.
        mixing: What step 4 mixes with the parent's map: the initial "logit", or the initial
            "probability" as in the published description.
        initial_loss_weight: Weight of the loss on the initial heatmaps.
        loss: An MMPose loss on heatmaps in [0, 1]; by default binary cross-entropy.
        **kwargs: As for `HeatmapHead`.

    Set `test_cfg=dict(initial_heatmaps=True)` to predict without the refinement.

    Example:
        >>> head = HCRNHead(32, hierarchy="lsp", deconv_out_channels=None)
        >>> tuple(head([torch.rand(2, 32, 16, 12)]).shape)
        (2, 14, 16, 12)
    """

    supports_bfloat16 = True  # heatmaps are float32 under autocast, so NumPy can decode them
    # The layers of `HCRNPartHead`: fine-tuning may add them, and a head without them drops them.
    optional_prefixes = ("auxiliary_head.", "ownership_layer.")

    def __init__(
        self,
        in_channels: int,
        out_channels: int | None = None,
        hierarchy: str | Mapping[str, Any] = "lsp",
        radius: int = 7,
        mixing: str = "logit",
        initial_loss_weight: float = 0.5,
        loss: dict | None = None,
        **kwargs: Any,
    ) -> None:
        tree = Hierarchy.from_config(hierarchy)
        if out_channels not in (None, len(tree.joints)):
            raise ValueError(
                f"out_channels is {out_channels}, but the hierarchy has {len(tree.joints)} joints."
            )
        if mixing not in _INITIAL_MIX:
            raise ValueError(f"mixing must be one of {list(_INITIAL_MIX)}; got {mixing!r}.")
        loss = loss or dict(
            type="mmpose.BCELoss", use_target_weight=True, use_sigmoid=True, loss_weight=100.0
        )
        super().__init__(in_channels, len(tree.joints), loss=loss, **kwargs)
        self.hierarchy, self.initial_loss_weight = tree, initial_loss_weight
        self.test_cfg: Mapping[str, Any] = {}
        self.layers = nn.ModuleList(
            RefinementLayer(len(joints), radius, mixing) for joints in tree.layers[1:]
        )
        # Buffers, since indexing with a list would copy it to the device at every call.
        layer_order = torch.tensor([joint for joints in tree.layers for joint in joints])
        parent_indices = [
            parents.index(tree.parents[joint])
            for parents, joints in pairwise(tree.layers)
            for joint in joints
        ]
        self.register_buffer("layer_order", layer_order, False)
        self.register_buffer("joint_order", layer_order.argsort(), False)
        self.register_buffer("parent_indices", torch.tensor(parent_indices).long(), False)
        nn.init.constant_(self.final_layer.bias, _BACKGROUND_LOGIT)

    @property
    def default_init_cfg(self) -> None:
        """Keep torch's initialization: MMPose's std of 0.001 makes the gradients vanish."""

    def initial_logits(self, feats: Sequence[Tensor]) -> Tensor:
        """Return step 1's logits (B,K,H,W) in float32, resized to the codec's heatmap size."""
        logits = super().forward(feats).float()
        size = getattr(self.decoder, "heatmap_size", None)
        if size is not None:
            logits = F.interpolate(logits, size=(size[1], size[0]), mode="bilinear")
        return logits.contiguous()

    def refine_heatmaps(self, logits: Tensor) -> Tensor:
        """Compute the final heatmaps (B,K,H,W) from the initial logits (B,K,H,W).

        The root joint keeps its initial heatmap.
        """
        sizes = [len(joints) for joints in self.hierarchy.layers]
        root, *layer_logits = logits.index_select(1, self.layer_order).split(sizes, dim=1)
        parent_indices = self.parent_indices.split(sizes[1:])
        outputs = [root.sigmoid()]
        for depth, layer in enumerate(self.layers):
            parents = outputs[-1].index_select(1, parent_indices[depth])
            outputs.append(layer(layer_logits[depth], parents))
        return torch.cat(outputs, dim=1).index_select(1, self.joint_order)

    def forward(self, feats: Sequence[Tensor]) -> Tensor:
        """Map the backbone's last feature map (B,C,h,w) to heatmaps (B,K,H,W) in [0, 1]."""
        logits = self.initial_logits(feats)
        return (
            logits.sigmoid()
            if self.test_cfg.get("initial_heatmaps")
            else self.refine_heatmaps(logits)
        )

    def loss(
        self, feats: Sequence[Tensor], batch_data_samples: list, train_cfg: dict | None = None
    ) -> dict[str, Tensor]:
        """Compute the losses on the final and the initial heatmaps, in float32.

        Args:
            feats: The backbone's feature maps, of which the last is used.
            batch_data_samples: B samples with target `heatmaps` (K,H,W) and `keypoint_weights`.
            train_cfg: `compute_acc=False` omits `acc_pose`, which copies heatmaps to the host.

        Returns:
            The scalars `loss_kpt`, `loss_initial` and `acc_pose`, the PCK of the final heatmaps.
        """
        logits = self.initial_logits(feats)
        targets = torch.stack([sample.gt_fields.heatmaps for sample in batch_data_samples])
        labels = [sample.gt_instance_labels for sample in batch_data_samples]
        joint_weights = torch.cat([label.keypoint_weights for label in labels])
        weights = joint_weights[..., None, None].expand_as(targets)
        with torch.autocast(logits.device.type, enabled=False):
            heatmaps = self.refine_heatmaps(logits)
            initial_loss = self.loss_module(logits.sigmoid(), targets, weights)
            losses = dict(
                loss_kpt=self.loss_module(heatmaps, targets, weights),
                loss_initial=self.initial_loss_weight * initial_loss,
            )
        if (train_cfg or {}).get("compute_acc", True):
            is_labeled = to_numpy(joint_weights) > 0
            _, accuracy, _ = pose_pck_accuracy(to_numpy(heatmaps), to_numpy(targets), is_labeled)
            losses["acc_pose"] = logits.new_tensor(accuracy)
        return losses
