"""Converts between torch checkpoints and packed weights.

Importing this module lets every MMEngine loader open packed files and `mmbodyparse://NAME`, and
reject checkpoints with non-finite weights.
"""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS, DefaultScope
from mmengine.runner import CheckpointLoader
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from mmbodyparse import _compat, zoo  # noqa: F401
from mmbodyparse.config import get_dataset_meta, get_preprocessing, load_config
from mmbodyparse.errors import InputError
from mmbodyparse.fileio.encoders import find_encoder_file

from .matching import match_state_dict
from .packed_format import (
    PackedHeader,
    compute_digest,
    read_arrays,
    read_header,
    serialize_weights,
)

_load_with_mmengine = CheckpointLoader.load_checkpoint


def find_non_finite_tensor(state_dict: Mapping[str, Any]) -> str | None:
    """Return the name of the first tensor with a NaN or infinite value, in nested dicts too."""
    for name, value in state_dict.items():
        if isinstance(value, Mapping):
            if nested_name := find_non_finite_tensor(value):
                return nested_name
        elif isinstance(value, Tensor) and not value.isfinite().all():
            return str(name)
    return None


def _convert_for_storage(tensor: Tensor) -> np.ndarray:
    """Large matrices and kernels become float16, and other floating-point tensors float32."""
    if tensor.is_floating_point():
        is_large = tensor.ndim > 1 and tensor.numel() > 4096
        tensor = tensor.half() if is_large and tensor.abs().max() < 1e4 else tensor.float()
    return tensor.cpu().contiguous().numpy()


def pack_weights(
    model: nn.Module, dataset_meta: dict, preprocessing: dict, graph_settings: dict | None = None
) -> bytes:
    """Serialize `model` without the transformer tensors that equal their pretrained values.

    Args:
        model: The model, with its LoRA layers not merged.
        dataset_meta, preprocessing, graph_settings: The fields of `PackedHeader`.

    Returns:
        The contents of a packed file.
    """
    from mmbodyparse.backbones import TimmViT  # imports timm, which loading does not need

    tensors, encoders = dict(model.state_dict()), {}
    if name := find_non_finite_tensor(tensors):
        raise InputError(f"The tensor {name} contains NaN or infinite values.")
    for name, module in model.named_modules():
        if not (isinstance(module, TimmViT) and module.pretrained):
            continue
        prefix = f"{name}.model."
        unchanged = {
            key: tensor.numpy()
            for key, tensor in load_file(find_encoder_file(module.model_name)).items()
            if tensor.dtype != torch.bfloat16  # which NumPy cannot read
            and prefix + key in tensors
            and torch.equal(tensor, tensors[prefix + key].cpu())
        }
        for key in unchanged:
            del tensors[prefix + key]
        if unchanged:
            digest = compute_digest(unchanged.values())
            encoders[prefix] = dict(
                model_name=module.model_name, tensors=list(unchanged), digest=digest
            )
    header = PackedHeader(
        encoders=encoders,
        dataset_meta=dataset_meta,
        preprocessing=preprocessing,
        graph_settings=graph_settings or {},
    )
    return serialize_weights(header, {key: _convert_for_storage(t) for key, t in tensors.items()})


@CheckpointLoader.register_scheme(prefixes=[zoo.SCHEME, r"(?!\w+://).*\.safetensors$"])
def load_from_packed(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load a safetensors file as an MMEngine checkpoint, with a packed file's header in `meta`."""
    if filename.startswith(zoo.SCHEME):
        filename = str(zoo.shipped(filename.removeprefix(zoo.SCHEME))[1])
    header = read_header(filename)
    if header.format_version == 0:
        return dict(state_dict=load_file(filename), meta={})
    return dict(
        state_dict={name: torch.from_numpy(array) for name, array in read_arrays(filename).items()},
        meta=dict(
            dataset_meta=header.dataset_meta,
            preprocessing=header.preprocessing,
            graph_settings=header.graph_settings,
        ),
    )


def read_checkpoint(
    filename: str | Path, map_location: Any = "cpu", logger: Any = "silent"
) -> dict[str, Any]:
    """Load a path or URL of any scheme that MMEngine supports, without unpickling objects.

    Returns:
        The checkpoint. For packed weights, `meta` holds the fields of `PackedHeader`.

    Raises:
        InputError: The file is unreadable, or a weight is not finite.
    """
    try:
        checkpoint = _load_with_mmengine(str(filename), map_location, logger)
    except InputError:
        raise
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{filename} is not a checkpoint, or contains objects other than weights, "
            "which are never unpickled."
        ) from error
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, SafetensorError) as error:
        raise InputError(f"{filename}: cannot read the checkpoint ({error}).") from error
    if not isinstance(checkpoint, Mapping):
        raise InputError(f"{filename} contains a {type(checkpoint).__name__}, not a state dict.")
    is_validated = "preprocessing" in checkpoint.get("meta", {})  # by `read_arrays`
    if not is_validated and (
        name := find_non_finite_tensor(checkpoint.get("state_dict", checkpoint))
    ):
        raise InputError(f"{filename}: the tensor {name} contains NaN or infinite values.")
    return checkpoint  # type: ignore[return-value]


def pack_checkpoint(
    config: str | Path, checkpoint: str | Path, graph_settings: dict | None = None
) -> bytes:
    """Validate `checkpoint` against `config`, and return it as the contents of a packed file.

    `graph_settings` update those that a packed `checkpoint` has already.
    """
    cfg, saved = load_config(config), read_checkpoint(checkpoint)
    meta = saved.get("meta", {})
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        model = MODELS.build(cfg.model)
        dataset_meta = meta.get("dataset_meta") or get_dataset_meta(cfg)
    model.load_state_dict(match_state_dict(model, saved, checkpoint), strict=False)
    graph_settings = meta.get("graph_settings", {}) | (graph_settings or {})
    return pack_weights(model, dataset_meta, get_preprocessing(cfg), graph_settings)


def _load_validated_checkpoint(
    filename: str, map_location: Any = None, logger: Any = "current"
) -> dict[str, Any]:
    return read_checkpoint(filename, map_location, logger)


# The Runner, `init_cfg`, `init_model` and the backbones all load through this method.
CheckpointLoader.load_checkpoint = staticmethod(_load_validated_checkpoint)
