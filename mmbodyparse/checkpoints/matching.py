"""Matches a checkpoint's tensors and labels to a model."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmbodyparse.errors import InputError

# Attribute names that MMSegmentation's segmentors and MMPose's estimators define.
_AUXILIARY_HEAD = "auxiliary_head."
_HEAD_PREFIXES = ("decode_head.", _AUXILIARY_HEAD, "head.")


def get_label_names(dataset_meta: Mapping[str, Any] | None) -> list[str]:
    """Return the class names of a segmentation dataset, or the joint names of a pose dataset."""
    meta = dataset_meta or {}
    return list(meta.get("classes") or meta.get("keypoint_id2name", {}).values())


def _collect_declared_names(model: nn.Module, attribute: str) -> list[str]:
    """Return the names in each module's `attribute`, qualified by the module's own name."""
    return [
        f"{module_name}.{name}".lstrip(".")
        for module_name, module in model.named_modules()
        for name in getattr(module, attribute, ())
    ]


def _extend_lora(saved_state: dict[str, Tensor], expected_state: Mapping[str, Tensor]) -> None:
    """Pad the LoRA tensors of `saved_state` in place, to the model's rank and layers.

    The added columns of `lora_up` are zero, so the layers compute what they did before.
    """
    for name in expected_state:
        if not name.endswith(".lora_down"):
            continue
        layer = name.removesuffix("lora_down")
        down, up = expected_state[name], expected_state[f"{layer}lora_up"]
        saved_down = saved_state.get(name, down[:0])
        saved_up = saved_state.get(f"{layer}lora_up", up[:, :0])
        rank = len(saved_down)
        if saved_up.shape[1] == rank < len(down) and saved_down.shape[1:] == down.shape[1:]:
            saved_state[name] = torch.cat([saved_down, down[rank:].to(saved_down)])
            saved_state[f"{layer}lora_up"] = F.pad(saved_up, (0, len(down) - rank))


def match_state_dict(
    model: nn.Module,
    checkpoint: Mapping[str, Any],
    source: object,
    fine_tuning: bool = False,
    new_labels: bool = False,
) -> dict[str, Tensor]:
    """Select the checkpoint's tensors for `model`, or raise `InputError` if they do not match.

    Optional tensors are those of the segmentor's auxiliary head, and those under a prefix in a
    module's `optional_prefixes` attribute. The checkpoint may contain ones that the model lacks.
    It may always lack the buffers in a module's `defaulted_buffers` attribute, and
    it may have LoRA of a lower rank or in fewer layers.

    Args:
        model: The model, without wrappers.
        checkpoint: An MMEngine checkpoint or a state dict.
        source: The checkpoint's name, for messages.
        fine_tuning: Allow the checkpoint to lack optional tensors.
        new_labels: Allow head tensors of a different shape, and omit them.

    Returns:
        The tensors to load, by the model's names.
    """
    saved_state = {
        # MMPose renames the keys of its 0.x checkpoints in the same way.
        name.removeprefix("module.").replace("keypoint_head.", "head."): tensor
        for name, tensor in checkpoint.get("state_dict", checkpoint).items()
    }
    expected_state = model.state_dict()
    if any(name.endswith(".lora_down") for name in saved_state):
        _extend_lora(saved_state, expected_state)
    optional_prefixes = (_AUXILIARY_HEAD, *_collect_declared_names(model, "optional_prefixes"))
    defaulted_buffers = _collect_declared_names(model, "defaulted_buffers")
    resized = [
        name
        for name, tensor in expected_state.items()
        if name in saved_state and saved_state[name].shape != tensor.shape
    ]
    mismatches = {
        "missing": [
            name
            for name in expected_state
            if name not in saved_state
            and name not in defaulted_buffers
            and not name.endswith("num_batches_tracked")
            and not (fine_tuning and name.startswith(optional_prefixes))
        ],
        "not in the model": [
            name
            for name in saved_state
            if name not in expected_state
            and not name.startswith(("data_preprocessor.", *optional_prefixes))
            and _AUXILIARY_HEAD not in name
        ],
        "of a different shape": [
            name for name in resized if not (new_labels and name.startswith(_HEAD_PREFIXES))
        ],
    }
    details = "; ".join(
        f"{len(names)} tensors {kind}, such as {names[0]}"
        for kind, names in mismatches.items()
        if names
    )
    if details:
        raise InputError(f"The checkpoint {source} does not match the config: {details}.")
    return {
        name: saved_state[name]
        for name in expected_state
        if name in saved_state and name not in resized
    }
