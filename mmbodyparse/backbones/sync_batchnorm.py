"""SyncBN conversions that keep the activations which timm fuses into its normalization layers."""

import torch
from mmengine.dist import get_world_size
from mmengine.model import revert_sync_batchnorm as revert_plain_sync_batchnorm
from timm.layers import BatchNormAct2d, SyncBatchNormAct, convert_sync_batchnorm
from torch import nn


def convert_sync_batchnorm_if_distributed(module: nn.Module) -> nn.Module:
    """Return `module` with SyncBN layers in a multi-GPU job, and unchanged otherwise."""
    is_multi_gpu = get_world_size() > 1 and torch.cuda.is_available()
    return convert_sync_batchnorm(module) if is_multi_gpu else module


def revert_sync_batchnorm(module: nn.Module) -> nn.Module:
    """Replace every SyncBN layer under `module` with the equivalent single-process layer.

    MMEngine's function of the same name drops the activation of timm's `SyncBatchNormAct`.

    Args:
        module: A model, which is modified in place.

    Returns:
        The model, with the same tensors, tensor names and outputs.
    """
    for name, layer in list(module.named_modules()):
        if isinstance(layer, SyncBatchNormAct):
            reverted = BatchNormAct2d(
                layer.num_features,
                layer.eps,
                layer.momentum,
                layer.affine,
                layer.track_running_stats,
            )
            for attribute, value in (
                *layer.named_parameters(recurse=False),
                *layer.named_buffers(recurse=False),
                *layer.named_children(),
            ):
                setattr(reverted, attribute, value)
            module.set_submodule(name, reverted.train(layer.training))
    return revert_plain_sync_batchnorm(module)
