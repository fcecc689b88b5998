"""Division of `predict` among the processes of torchrun or Slurm, without importing torch."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mmbodyparse.fileio.writer import RECORD_DIRECTORY, lock_file

# SLURM_NTASKS is not used: a batch script that runs one process without srun has it too.
_RANK_VARIABLES = (
    ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
)


class Rank(NamedTuple):
    """This process's number among `world_size` processes, and among those of its node."""

    number: int = 0
    world_size: int = 1
    local_number: int = 0


def get_rank() -> Rank:
    """Read the rank from the environment that torchrun or srun sets."""
    for names in _RANK_VARIABLES:
        if all(name in os.environ for name in names):
            return Rank(*(int(os.environ[name]) for name in names))
    return Rank()


def select_gpu(rank: Rank) -> None:
    """Make one of the node's GPUs the only visible one. Call this before CUDA is initialized."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is None:
        visible_devices = ",".join(map(str, range(len(glob.glob("/dev/nvidia[0-9]*")))))
    if rank.world_size > 1 and visible_devices:
        devices = visible_devices.split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = devices[rank.local_number % len(devices)]


@contextmanager
def wait_for_ranks(rank: Rank, directory: Path) -> Iterator[None]:
    """At the end of the block, wait for the other ranks that write to `directory`.

    A launcher terminates all ranks once one exits with an error status, so a rank that met a
    corrupt input must not exit before the others have finished. An exception does not wait.
    """
    if rank.world_size == 1:
        yield
        return
    path = directory / RECORD_DIRECTORY / "ranks.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        lock_file(file, shared=True)
        yield
    with path.open("a+b") as file:
        lock_file(file)
