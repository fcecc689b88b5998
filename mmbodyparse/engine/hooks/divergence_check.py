"""A hook that stops a diverged run while its last finite checkpoint still exists."""

from typing import Any

import torch
from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmbodyparse.checkpoints.packed import find_non_finite_tensor
from mmbodyparse.errors import InputError


def _create_error(runner: Runner, cause: str) -> InputError:
    return InputError(
        f"Training diverged at iteration {runner.iter + 1}: {cause}. Earlier checkpoints in "
        f"{runner.work_dir} are intact. Check optim_wrapper.optimizer.lr and the data."
    )


@HOOKS.register_module()
class DivergenceCheckHook(Hook):
    """Raises `InputError` on a non-finite loss, and before non-finite weights are saved.

    Args:
        max_skipped_steps: With a float16 loss scaler, which skips the optimizer step after an
            overflow, the number of consecutive non-finite losses that are tolerated.
    """

    def __init__(self, max_skipped_steps: int = 50) -> None:
        self.max_skipped_steps = max_skipped_steps
        self._non_finite_count = 0

    def before_train(self, runner: Runner) -> None:
        # CheckpointHook deletes the oldest checkpoint before it saves, and the save may fail.
        for hook in runner.hooks:
            if isinstance(hook, CheckpointHook) and hook.max_keep_ckpts == 1:
                hook.max_keep_ckpts = 2

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: dict | None = None
    ) -> None:
        loss = torch.as_tensor((outputs or {}).get("loss", 0.0))
        self._non_finite_count = 0 if loss.isfinite().all() else self._non_finite_count + 1
        scaler = getattr(runner.optim_wrapper, "loss_scaler", None)
        skips_steps = scaler is not None and scaler.is_enabled()
        if self._non_finite_count > (self.max_skipped_steps if skips_steps else 0):
            raise _create_error(runner, f"the loss is {loss.tolist()}")

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if name := find_non_finite_tensor(checkpoint["state_dict"]):
            raise _create_error(runner, f"{name} contains NaN or infinite values")
