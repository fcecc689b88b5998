"""Keeps the checkpoints of different runs apart when they share a work directory."""

import pickle
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from mmengine.dist import barrier, is_main_process
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmbodyparse import _compat

_DEFAULT_TEMPLATES = ("iter_{}.pth", "epoch_{}.pth")


class _Position(NamedTuple):
    """The start time of a run, which resuming preserves, and an iteration of that run."""

    run_timestamp: str
    iteration: int


def _get_run_timestamp(runtime_info: dict) -> str:
    match = re.search(r"\d{8}_\d{6}$", runtime_info.get("experiment_name", ""))
    return match[0] if match else ""


def _read_position(path: Path) -> _Position | None:
    """Return None for a truncated or foreign file. The tensors are mapped, not read."""
    try:
        checkpoint = _compat.load_weights(path, map_location="cpu", mmap=True)
        run_timestamp = _get_run_timestamp(checkpoint["message_hub"]["runtime_info"])
        return _Position(run_timestamp, checkpoint["meta"]["iter"])
    except OSError, RuntimeError, EOFError, LookupError, ValueError, pickle.UnpicklingError:
        return None


def _find_checkpoints(directory: Path, template: str | None, prefix: str = "") -> Iterator[Path]:
    """Yield the files that `CheckpointHook(filename_tmpl=template)` could have written."""
    templates = (template,) if template else _DEFAULT_TEMPLATES
    names = (r"\d+".join(map(re.escape, re.split(r"\{.*?\}", text))) for text in templates)
    pattern = re.compile(f"{prefix}({'|'.join(names)})")
    return (path for path in sorted(directory.glob("*")) if pattern.fullmatch(path.name))


def find_latest_valid_checkpoint(directory: str | Path, template: str | None = None) -> str | None:
    """Find the checkpoint to resume from: the highest iteration of the latest run.

    MMEngine's `last_checkpoint` file is not used, since a killed process can leave it empty or
    pointing at a truncated file.

    Args:
        directory: The directory of the checkpoints.
        template: `CheckpointHook`'s `filename_tmpl`.

    Returns:
        The path, or None if `directory` has no readable checkpoint.
    """
    paths = _find_checkpoints(Path(directory), template)
    candidates = [(position, path) for path in paths if (position := _read_position(path))]
    return str(max(candidates)[1]) if candidates else None


def _archive_checkpoints(runner: Runner, hook: CheckpointHook, start: _Position | None) -> None:
    """Move every checkpoint, except those of the resumed run up to `start`."""
    directory = Path(hook.out_dir)
    for path in _find_checkpoints(directory, hook.filename_tmpl, prefix="(best_.*)?"):
        position = _read_position(path)
        if start and position and (start.run_timestamp, 0) <= position <= start:
            continue
        name = (position and position.run_timestamp) or "unknown_run"
        candidates = (directory / (f"{name}_{n}" if n else name) / path.name for n in count())
        target = next(candidate for candidate in candidates if not candidate.exists())
        target.parent.mkdir(exist_ok=True)
        path.rename(target)
        runner.logger.info(f"Moved the earlier checkpoint {path} to {target}.")
    pointer = Path(runner.work_dir, "last_checkpoint")
    if pointer.is_file() and not Path(pointer.read_text().strip()).is_file():
        pointer.unlink()


def _forget_foreign_best_checkpoints(hook: CheckpointHook) -> None:
    """After resuming from another directory, `hook` would delete the best checkpoint there."""

    def filter_path(path: str | None) -> str | None:
        is_own = path and Path(path).parent.resolve() == Path(hook.out_dir).resolve()
        return path if is_own else None

    if hasattr(hook, "best_ckpt_path"):
        hook.best_ckpt_path = filter_path(hook.best_ckpt_path)
    for metric, path in getattr(hook, "best_ckpt_path_dict", {}).items():
        hook.best_ckpt_path_dict[metric] = filter_path(path)


@HOOKS.register_module()
class CheckpointArchiveHook(Hook):
    """Moves the checkpoints of earlier runs to their log directories before training starts."""

    priority = "LOWEST"  # after CheckpointHook has resolved its `out_dir`

    def before_train(self, runner: Runner) -> None:
        run_timestamp = _get_run_timestamp(runner.message_hub.runtime_info)
        start = _Position(run_timestamp, runner.iter) if runner.iter else None
        barrier()  # every rank has read `load_from`, which may be one of the files
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook) and is_main_process():
                _archive_checkpoints(runner, hook, start)
                _forget_foreign_best_checkpoints(hook)
