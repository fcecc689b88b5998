"""What all timm backbones share: pretrained weights, input normalization and input resizing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.encoders import find_encoder_file, get_local_encoder_path

_IDENTITY_AFFINE = torch.tensor([[1.0] * 3, [0.0] * 3])
# timm may resample or merge a few tensors on loading, so not all of them equal the file's.
_MIN_LOADED_FRACTION = 0.8


def resize_to_multiple(images: Tensor, multiples: Sequence[int]) -> Tensor:
    """Resize (B,3,H,W) up to the next multiples. Unlike padding, this keeps features aligned."""
    size = [(n + m - 1) // m * m for n, m in zip(images.shape[2:], multiples, strict=True)]
    return F.interpolate(images, size=size, mode="bilinear")


def _check_loaded_weights(model: nn.Module, path: Path) -> None:
    """timm ignores missing tensors and renames others, so compare values instead of names."""

    def compute_fingerprint(tensor: Tensor) -> tuple[int, float]:
        return tensor.numel(), tensor.max().item()

    saved = {compute_fingerprint(t) for t in load_file(path).values() if t.ndim > 1}
    is_loaded = [compute_fingerprint(p) in saved for p in model.parameters() if p.ndim > 1]
    if sum(is_loaded) < _MIN_LOADED_FRACTION * len(is_loaded):
        raise ValueError(f"it contains only {sum(is_loaded)} of {len(is_loaded)} weight tensors")


def load_pretrained_state(model_name: str, **options: Any) -> dict[str, Tensor]:
    """Return the pretrained state dict of `timm.create_model(model_name, **options)`."""
    cfg = timm.get_pretrained_cfg(model_name) if timm.is_model(model_name) else None
    is_timm_repository = cfg is not None and (cfg.hf_hub_id or "").startswith("timm/")
    has_custom_source = options.get("pretrained_cfg") or options.get("pretrained_cfg_overlay")
    if has_custom_source or not (is_timm_repository or get_local_encoder_path(model_name).exists()):
        return timm.create_model(model_name, pretrained=True, **options).state_dict()
    path = find_encoder_file(model_name)
    options["pretrained_cfg_overlay"] = dict(file=str(path), custom_load=False)
    try:
        model = timm.create_model(model_name, pretrained=True, **options)
        _check_loaded_weights(model, path)
    except (RuntimeError, ValueError, SafetensorError) as error:
        raise InputError(f"{path} does not hold the weights of {model_name}: {error}") from error
    return model.state_dict()


class BaseTimmBackbone(BaseModule):
    """A timm model, as `self.model`, whose pretrained weights are loaded by `init_weights`.

    Args:
        model_name: A timm model name with its pretrained tag.
        pretrained: Whether `init_weights` loads the pretrained weights.
        **options: Passed to `timm.create_model`.
    """

    input_affine: Tensor | None
    defaulted_buffers = ("input_affine",)  # by `_load_from_state_dict`, if a checkpoint lacks it

    def __init__(self, model_name: str, pretrained: bool, **options: Any) -> None:
        super().__init__()
        self.model_name, self.pretrained, self.options = model_name, pretrained, options
        # Random initialization of a large ViT takes seconds.
        skips_init = pretrained and timm.models.is_model_in_modules(
            model_name, ["vision_transformer"]
        )
        init_options = dict(weight_init="skip") if skips_init else {}
        self.model = timm.create_model(model_name, **options | init_options)
        self.register_buffer("input_affine", None)

    def init_weights(self) -> None:
        """Load the pretrained weights. Pruned blocks and LoRA layers have no counterpart."""
        if self.pretrained:
            state = load_pretrained_state(self.model_name, **self.options)
            self.model.load_state_dict(state, strict=False)

    def set_input_statistics(self, mean: Tensor, std: Tensor) -> None:
        """Declare the (3,) statistics, on the scale 0 to 255, that inputs are normalized with.

        If they differ from `pretrained_cfg`, the buffer `input_affine` (2,3) holds the scale and
        the offset that convert the inputs.
        """
        expected_mean, expected_std = (
            255 * torch.tensor(self.model.pretrained_cfg[key]) for key in ("mean", "std")
        )
        affine = torch.stack([std / expected_std, (mean - expected_mean) / expected_std])
        self.input_affine = None if torch.allclose(affine, _IDENTITY_AFFINE, atol=1e-4) else affine

    def renormalize_images(self, images: Tensor) -> Tensor:
        """Convert normalized images (B,3,H,W) to the statistics that the weights expect."""
        if self.input_affine is None:
            return images
        scale, offset = self.input_affine[..., None, None]
        return images * scale + offset

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        # Weights that were saved without the buffer were trained without a conversion.
        has_weights = any(name.startswith(f"{prefix}model.") for name in state_dict)
        if self.input_affine is not None and has_weights:
            state_dict.setdefault(f"{prefix}input_affine", _IDENTITY_AFFINE)
        super()._load_from_state_dict(state_dict, prefix, *args)


def match_pretrained_normalization(model: nn.Module) -> None:
    """Give the timm backbones of `model` the statistics of its `data_preprocessor`."""
    mean = getattr(model.data_preprocessor, "mean", torch.zeros(3)).flatten()
    std = getattr(model.data_preprocessor, "std", torch.ones(3)).flatten()
    for module in model.modules():
        if isinstance(module, BaseTimmBackbone):
            module.set_input_statistics(mean, std)
