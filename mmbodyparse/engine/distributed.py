"""Distributed training on CPUs, with Gloo. On GPUs, MMEngine's own setup is used."""

import os

import torch.distributed
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_distributed
from mmengine.model import MMDistributedDataParallel
from mmengine.registry import MODEL_WRAPPERS
from torch import nn

from mmbodyparse.backbones import revert_sync_batchnorm
from mmbodyparse.errors import InputError


@MODEL_WRAPPERS.register_module()
class CpuDistributedDataParallel(MMDistributedDataParallel):
    """DDP without device ids. SyncBN, which requires a GPU, is converted to BatchNorm."""

    def __init__(self, module: nn.Module, device_ids: object = None, **kwargs: object) -> None:
        super().__init__(module=revert_sync_batchnorm(module), broadcast_buffers=False, **kwargs)


def _is_distributed_on_cpu(cfg: Config) -> bool:
    return cfg.launcher != "none" and get_device() == "cpu"


def set_launcher(cfg: Config, launcher: str) -> None:
    """Set `cfg.launcher` and, on a CPU, initialize the process group and the model wrapper."""
    cfg.launcher = launcher
    if not _is_distributed_on_cpu(cfg):
        return
    if launcher != "pytorch" or "RANK" not in os.environ:
        raise InputError("Distributed training on CPUs requires torchrun and --launcher pytorch.")
    if not is_distributed():
        torch.distributed.init_process_group("gloo")
    cfg.model_wrapper_cfg = dict(
        type="CpuDistributedDataParallel",
        find_unused_parameters=cfg.get("find_unused_parameters", False),
    )


def destroy_cpu_process_group(cfg: Config) -> None:
    """Call after a successful run: a running Gloo thread aborts the interpreter at exit."""
    if _is_distributed_on_cpu(cfg):
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
