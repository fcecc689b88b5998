"""A hook that resumes a run on the config's schedule, without reloading earlier batches."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from mmengine.dataset import DefaultSampler, InfiniteSampler
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import IterBasedTrainLoop, Runner
from mmengine.runner.loops import _InfiniteDataloaderIterator

from mmbodyparse.errors import InputError


class _OffsetSampler:
    """Yields the indices of `sampler`, starting at `offset` in the first pass."""

    def __init__(self, sampler: Any, offset: int) -> None:
        self.sampler, self.offset = sampler, offset

    def __iter__(self) -> Iterator[int]:
        offset, self.offset = self.offset, 0
        yield from islice(self.sampler, offset, None)

    def __len__(self) -> int:
        return len(self.sampler)


def _skip_trained_batches(loop: IterBasedTrainLoop) -> None:
    """Advance the sampler, where the loop would load and discard `loop.iter` batches."""
    dataloader, epoch, batch_index = loop.dataloader, 0, loop.iter
    sampler = dataloader.batch_sampler.sampler
    if isinstance(sampler, InfiniteSampler):
        sampler.indices = sampler._indices_of_rank()  # the workers have prefetched some
    elif isinstance(sampler, DefaultSampler):
        epoch, batch_index = divmod(loop.iter, len(dataloader))
        sampler.set_epoch(epoch)
    offset = batch_index * dataloader.batch_sampler.batch_size
    dataloader.batch_sampler.sampler = _OffsetSampler(sampler, offset)
    batches = _InfiniteDataloaderIterator(dataloader)
    batches._epoch = epoch
    loop.dataloader_iterator = chain(repeat(None, loop.iter), batches)


def _replay_schedulers(schedulers: Iterable, iteration_count: int, epoch_count: int) -> None:
    """Step new schedulers in the order in which an uninterrupted run does."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Detected call of `scheduler\.step\(\)` before")
        for iteration in range(1, iteration_count + 1):
            ends_epoch = epoch_count and iteration % (iteration_count // epoch_count) == 0
            for scheduler in schedulers:
                if ends_epoch or not scheduler.by_epoch:
                    scheduler.step()


def _convert_optimizer_state(runner: Runner, saved: dict[str, Any]) -> dict[str, Any]:
    """Combine the saved moments with the parameter groups and options of the config."""
    current = runner.optim_wrapper.state_dict()
    saved_sizes, sizes = (
        [len(group["params"]) for group in state["param_groups"]] for state in (saved, current)
    )
    moments = saved["state"]
    if saved_sizes != sizes:
        # MMEngine's default constructor makes one group per parameter, in the model's order.
        if saved_sizes != [1] * sum(sizes):
            raise InputError(
                f"Cannot resume {runner._load_from}: its optimizer has parameter groups of sizes "
                f"{saved_sizes}, and the config has {sizes}. Use load_from instead."
            )
        groups = runner.optim_wrapper.optimizer.param_groups
        indices = {p: index for index, p in enumerate(p for g in groups for p in g["params"])}
        new_indices = [indices[p] for p in runner.model.parameters() if p in indices]
        moments = {new_indices[index]: value for index, value in moments.items()}
    scaler = {"loss_scaler": saved["loss_scaler"]} if saved.get("loss_scaler") else {}
    return current | scaler | {"state": moments}


@HOOKS.register_module()
class ResumeHook(Hook):
    """Continues a resumed run as if it had used the current config from its first iteration.

    MMEngine restores the saved schedule instead, which has reached a learning rate of 0 if
    `max_iters` was raised after the run ended.
    """

    priority = "BELOW_NORMAL"  # after DistSamplerSeedHook, which resets the sampler's epoch

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        meta = checkpoint.get("meta", {})
        meta.pop("config", None)  # `Runner.resume` would execute it as Python
        if not runner._resume or isinstance(runner.optim_wrapper, dict | None):
            return
        if "iter" not in meta or "message_hub" not in checkpoint:
            raise InputError(
                f"Cannot resume {runner._load_from}: it has no training state. "
                "Use load_from instead."
            )
        schedulers = runner.param_schedulers or []
        # The state of a metric-driven scheduler cannot be recomputed. A dict of schedulers
        # belongs to several optimizers.
        if isinstance(schedulers, dict) or any(
            getattr(scheduler, "need_val_args", False) for scheduler in schedulers
        ):
            return
        _replay_schedulers(schedulers, meta["iter"], meta["epoch"])
        checkpoint.pop("param_schedulers", None)
        if "optimizer" in checkpoint:
            checkpoint["optimizer"] = _convert_optimizer_state(runner, checkpoint["optimizer"])

    def before_train_epoch(self, runner: Runner) -> None:
        loop = runner.train_loop
        if isinstance(loop, IterBasedTrainLoop) and 0 < loop.iter < loop.max_iters:
            _skip_trained_batches(loop)
