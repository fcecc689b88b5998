"""Plain vision transformers from timm, at any input size and optionally with LoRA."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from timm.models import Eva, VisionTransformer
from torch import Tensor

from mmbodyparse.errors import InputError

from .lora import add_lora
from .timm_base import BaseTimmBackbone, resize_to_multiple


class _BicubicVisionTransformer(VisionTransformer):
    """Resamples position embeddings without the antialiasing that timm applies.

    Checkpoints depend on this choice, and ONNX Runtime computes it at any input size.
    """

    def _pos_embed(self, patches: Tensor) -> Tensor:
        prefix_count = 0 if self.no_embed_class else self.num_prefix_tokens
        grid = self.pos_embed[:, prefix_count:].unflatten(1, self.patch_embed.grid_size)
        grid = F.interpolate(grid.permute(0, 3, 1, 2), patches.shape[1:3], mode="bicubic")
        tokens = (patches + grid.permute(0, 2, 3, 1)).flatten(1, 2)
        prefix_tokens = [token for token in (self.cls_token, self.reg_token) if token is not None]
        if prefix_tokens:
            prefix = torch.cat(prefix_tokens, dim=1)
            prefix = prefix + self.pos_embed[:, :prefix_count] if prefix_count else prefix
            tokens = torch.cat([prefix.expand(tokens.shape[0], -1, -1), tokens], dim=1)
        return self.pos_drop(tokens)


def _compute_patch_mask(images: Tensor, patch_size: Sequence[int]) -> Tensor:
    """Return (B,1,h,w), false in every row or column of patches that has a single color."""
    patches = images.unflatten(3, (-1, patch_size[1])).unflatten(2, (-1, patch_size[0]))
    maxima, minima = patches.amax(dim=(3, 5)), patches.amin(dim=(3, 5))
    row_mask, column_mask = (
        (maxima.amax(dim, keepdim=True) > minima.amin(dim, keepdim=True)).any(dim=1, keepdim=True)
        for dim in (3, 2)
    )
    return row_mask & column_mask


@MODELS.register_module()
class TimmViT(BaseTimmBackbone):
    """A plain transformer: ViT, DeiT, DINOv2, DINOv3, EVA02, CLIP, SigLIP or AIMv2.

    Args:
        model_name: A timm model name with its pretrained tag.
        pretrained: Whether `init_weights` loads the pretrained weights.
        out_indices: The blocks whose normalized patch tokens are returned. Later ones are pruned.
        lora_blocks: If set, freeze the model and train LoRA in this many of the last blocks.
        lora_rank: The rank of the LoRA layers.
        skip_blank: Exclude single-color rows and columns of patches, such as a crop's padding,
            from attention, and set their features to zero. It must be the same in training.
        **kwargs: Passed to `timm.create_model`.

    Attributes:
        feature_channels: The channel count of each returned map.
    """

    def __init__(
        self,
        model_name: str,
        pretrained: bool = True,
        out_indices: Sequence[int] = (5, 7, 9, 11),
        lora_blocks: int | None = None,
        lora_rank: int = 32,
        skip_blank: bool = False,
        **kwargs: Any,
    ) -> None:
        error = InputError(f"{model_name} is not a plain transformer; use TimmBackbone for it.")
        modules = ["vision_transformer", "deit", "eva"]
        if timm.is_model(model_name) and not timm.models.is_model_in_modules(model_name, modules):
            raise error
        super().__init__(
            model_name, pretrained, **kwargs | dict(num_classes=0, dynamic_img_size=True)
        )
        model = self.model
        if type(model) not in (VisionTransformer, Eva):
            raise error
        if type(model) is VisionTransformer and model.pos_embed is not None:
            model.__class__ = _BicubicVisionTransformer

        self.skip_blank = skip_blank
        self.out_indices = [range(len(model.blocks))[index] for index in out_indices]
        self.feature_channels = [model.feature_info[index]["num_chs"] for index in self.out_indices]
        model.blocks = model.blocks[: max(self.out_indices) + 1]
        for pooling_layer in filter(None, (model.attn_pool, model.fc_norm)):
            pooling_layer.requires_grad_(False)  # unused, but checkpoints contain their tensors
        if lora_blocks is not None:
            model.requires_grad_(False)
            for block in model.blocks[max(len(model.blocks) - lora_blocks, 0) :]:
                add_lora(block, lora_rank)
                if hasattr(block.attn, "qkv_bias_separate"):
                    block.attn.qkv_bias_separate = True  # otherwise EVA bypasses `qkv.forward`

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Map normalized images (B,3,H,W) to a feature map (B,C,h,w) per `out_indices` entry."""
        patch_size = self.model.patch_embed.patch_size
        images = resize_to_multiple(self.renormalize_images(images), patch_size)
        grid_size = self.model.patch_embed.dynamic_feat_size(images.shape[2:])
        attention_mask = None
        if self.skip_blank:
            patch_mask = _compute_patch_mask(images, patch_size)
            token_mask = F.pad(patch_mask.flatten(1), (self.model.num_prefix_tokens, 0), value=True)
            attention_mask = torch.where(token_mask, 0.0, -torch.inf)[:, None, None]
            # ONNX Runtime's fused attention does not broadcast a mask over the queries.
            attention_mask = attention_mask.expand(-1, -1, token_mask.shape[1], -1)
        block_indices = sorted(set(self.out_indices))
        outputs = self.model.forward_intermediates(
            images,
            block_indices,
            norm=True,
            output_fmt="NLC",
            intermediates_only=True,
            attn_mask=attention_mask,
        )
        device_type, features = images.device.type, {}
        for index, tokens in zip(block_indices, outputs, strict=True):
            if torch.is_autocast_enabled(device_type):  # LayerNorm returns float32
                tokens = tokens.to(torch.get_autocast_dtype(device_type))
            feature_map = tokens.unflatten(1, grid_size).permute(0, 3, 1, 2)  # channels last
            features[index] = feature_map * patch_mask if self.skip_blank else feature_map
        return tuple(features[index] for index in self.out_indices)
