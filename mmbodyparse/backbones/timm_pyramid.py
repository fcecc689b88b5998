"""The feature pyramid of any timm model, at any input size."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from timm.models import get_model_input_config
from torch import Tensor

from .sync_batchnorm import convert_sync_batchnorm_if_distributed
from .timm_base import BaseTimmBackbone, resize_to_multiple

_PYRAMID_STRIDE = 32
_SWIN_MODULES = ("swin_transformer", "swin_transformer_v2", "swin_transformer_v2_cr")


@MODELS.register_module()
class TimmBackbone(BaseTimmBackbone):
    """The feature maps of a timm model such as ResNet, MobileNet, ConvNeXt, Swin or MaxViT.

    Inputs are resized to the next size that the model accepts. For a model that accepts a single
    size, such as Hiera, `img_size` sets that size.

    Args:
        model_name: A timm model name with its pretrained tag.
        pretrained: Whether `init_weights` loads the pretrained weights.
        out_indices: The stages to return.
        frozen_modules: Submodules of the timm model, such as "conv_stem", that keep their weights
            and batch statistics. The backward pass skips a frozen beginning of the model.
        **kwargs: Passed to `timm.create_model`.

    Attributes:
        feature_channels: The channel count of each returned map.
    """

    def __init__(
        self,
        model_name: str,
        pretrained: bool = True,
        out_indices: Sequence[int] = (-4, -3, -2, -1),
        frozen_modules: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        if timm.models.is_model_in_modules(model_name, _SWIN_MODULES):
            kwargs.setdefault("strict_img_size", False)
        elif timm.models.is_model_in_modules(model_name, ["vision_transformer", "eva"]):
            kwargs.setdefault("dynamic_img_size", True)
        super().__init__(
            model_name, pretrained, features_only=True, out_indices=tuple(out_indices), **kwargs
        )
        self.model = convert_sync_batchnorm_if_distributed(self.model)
        self.frozen_modules = frozen_modules
        for name in frozen_modules:
            self.model.get_submodule(name).requires_grad_(False)
        self.feature_channels = self.model.feature_info.channels()

        stride, input_config = (
            self.model.feature_info.reduction()[-1],
            get_model_input_config(self.model),
        )
        is_power_of_two = stride.bit_count() == 1
        self.size_multiples = [_PYRAMID_STRIDE if is_power_of_two else stride] * 2
        self.fixed_size = None
        if model_name.startswith(("maxvit", "maxxvit")):  # one window covers its last stage
            self.size_multiples = input_config["input_size"][1:]
        elif input_config["fixed_input_size"]:
            self.fixed_size = input_config["input_size"][1:]

    def train(self, mode: bool = True) -> TimmBackbone:
        """Set the mode. `frozen_modules` stay in evaluation mode."""
        super().train(mode)
        for name in self.frozen_modules:
            self.model.get_submodule(name).eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Map normalized images (B,3,H,W) to a feature map (B,C,h,w) per `out_indices` entry."""
        images = self.renormalize_images(images)
        if self.fixed_size is None:
            images = resize_to_multiple(images, self.size_multiples)
        else:
            images = F.interpolate(images, self.fixed_size, mode="bilinear")
        # Channels-last convolutions avoid a conversion in each layer, on CPUs and GPUs alike.
        features = self.model(images.contiguous(memory_format=torch.channels_last))
        if getattr(self.model, "output_fmt", None) == "NHWC":
            features = [level.permute(0, 3, 1, 2) for level in features]
        return tuple(features)
