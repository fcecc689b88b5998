"""Resuming, divergence and reruns, on a linear model."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner
from torch import nn

from mmbodyparse.checkpoints.packed import read_checkpoint
from mmbodyparse.engine import DivergenceCheckHook
from mmbodyparse.engine.hooks.checkpoint_archive import find_latest_valid_checkpoint
from mmbodyparse.errors import InputError


class RecordingDataset(torch.utils.data.Dataset):
    metainfo = {}

    def __init__(self):
        self.loaded_indices = []

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.loaded_indices.append(index)
        return dict(inputs=torch.tensor([float(index), 1.0]))


class LinearModel(BaseModel):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
        self.steps = []

    def train_step(self, data, optim_wrapper):
        inputs = torch.stack(data["inputs"])
        self.steps.append((inputs[:, 0].tolist(), optim_wrapper.get_lr()["lr"][0]))
        loss = self.layers(inputs.to(self.layers[0].bias.device)).square().mean()
        optim_wrapper.update_params(loss)
        return dict(loss=loss)

    def forward(self):
        raise NotImplementedError


def run_training(
    length,
    work_dir="run",
    *,
    resume_from=None,
    start_time="20300101_000000",
    sampler="InfiniteSampler",
    by_epoch=False,
    num_workers=0,
    constructor="GroupedOptimWrapperConstructor",
):
    runner = Runner(
        model=LinearModel(),
        work_dir=work_dir,
        train_dataloader=dict(
            dataset=RecordingDataset(),
            batch_size=2,
            num_workers=num_workers,
            persistent_workers=num_workers > 0,
            sampler=dict(type=sampler, shuffle=True),
        ),
        train_cfg=dict(by_epoch=by_epoch, **{"max_epochs" if by_epoch else "max_iters": length}),
        optim_wrapper=dict(
            constructor=constructor,
            optimizer=dict(type="AdamW", lr=0.1, weight_decay=0.1),
            paramwise_cfg=dict(bias_decay_mult=0.0),
        ),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.1, end=4, by_epoch=False),
            dict(type="PolyLR", power=1.0, by_epoch=by_epoch),
        ],
        default_hooks=dict(
            checkpoint=dict(type="CheckpointHook", by_epoch=by_epoch, interval=1),
            resume=dict(type="ResumeHook"),
            archive=dict(type="CheckpointArchiveHook"),
        ),
        load_from=resume_from,
        resume=resume_from is not None,
        randomness=dict(seed=0),
        env_cfg=dict(mp_cfg=dict(mp_start_method="fork")),
    )
    runner._experiment_name += f"_{start_time}"
    runner.train()
    return SimpleNamespace(
        steps=runner.model.steps,
        state=runner.model.state_dict(),
        loaded_indices=runner.train_dataloader.dataset.loaded_indices,
    )


@pytest.fixture(autouse=True)
def _skip_environment_report(monkeypatch):
    monkeypatch.setattr(Runner, "_log_env", lambda *_: None)  # which runs the compilers


@pytest.mark.parametrize(
    ("options", "short_length", "length", "checkpoint", "skipped_count"),
    [
        (dict(), 4, 7, "iter_4.pth", 4),
        (dict(num_workers=1), 4, 7, "iter_4.pth", 4),
        (dict(sampler="DefaultSampler"), 4, 7, "iter_4.pth", 4),
        (dict(sampler="DefaultSampler", by_epoch=True), 2, 4, "epoch_2.pth", 6),
    ],
)
def test_extended_run_follows_the_new_schedule_and_sample_order(
    options, short_length, length, checkpoint, skipped_count, monkeypatch
):
    monkeypatch.setattr("mmengine.runner.loops.time", SimpleNamespace(sleep=lambda seconds: None))
    expected_steps = run_training(length, "uninterrupted", **options).steps[skipped_count:]
    run_training(short_length, **options)
    resumed = run_training(length, resume_from=f"run/{checkpoint}", **options)
    assert resumed.steps == expected_steps and expected_steps[0][1] > 0
    if not options.get("num_workers"):
        assert resumed.loaded_indices == [index for batch, _ in expected_steps for index in batch]


@pytest.mark.parametrize(
    "constructor", ["GroupedOptimWrapperConstructor", "DefaultOptimWrapperConstructor"]
)
def test_resume_restores_the_optimizer_state_of_either_constructor(constructor):
    expected = run_training(6, "first", constructor=constructor)
    resumed = run_training(6, "second", resume_from="first/iter_3.pth")
    torch.testing.assert_close(resumed.state, expected.state)


def list_checkpoints():
    return sorted(path.relative_to("run").as_posix() for path in Path("run").rglob("*.pth"))


def test_rerun_and_rollback_keep_earlier_checkpoints():
    run_training(3, start_time="20300101_000000")
    first_run = Path("run/iter_1.pth").read_bytes()
    Path("run/pretrained.pth").write_text("user data")
    run_training(2, start_time="20300102_000000")
    assert Path("run/20300101_000000/iter_1.pth").read_bytes() == first_run
    run_training(2, resume_from="run/iter_1.pth", start_time="20300103_000000")
    assert list_checkpoints() == [
        *(f"20300101_000000/iter_{step}.pth" for step in (1, 2, 3)),
        "20300102_000000/iter_2.pth",
        *("iter_1.pth", "iter_2.pth", "pretrained.pth"),
    ]


def test_latest_checkpoint_is_chosen_by_run_and_iteration():
    run_training(3, "older", start_time="20300101_000000")
    run_training(2, start_time="20300102_000000")
    Path("older/iter_3.pth").rename("run/iter_3.pth")
    os.utime("run/iter_2.pth", (0, 0))
    assert find_latest_valid_checkpoint("run") == str(Path("run/iter_2.pth"))
    assert find_latest_valid_checkpoint("absent") is None


def test_resume_requires_training_state():
    run_training(2)
    torch.save(read_checkpoint("run/iter_2.pth")["state_dict"], "weights.pth")
    with pytest.raises(InputError, match="no training state"):
        run_training(3, resume_from="weights.pth")


@pytest.mark.parametrize(("uses_scaler", "failing_index"), [(False, 1), (True, 6)])
def test_only_a_loss_scaler_tolerates_non_finite_losses(uses_scaler, failing_index):
    hook = DivergenceCheckHook(max_skipped_steps=2)
    wrapper = SimpleNamespace(loss_scaler=torch.amp.GradScaler("cpu", enabled=uses_scaler))
    losses = torch.tensor([1, torch.inf, torch.nan, 1, torch.inf, torch.inf, torch.inf])
    with pytest.raises(InputError, match=f"diverged at iteration {failing_index + 1}:"):
        for index, loss in enumerate(losses):
            runner = SimpleNamespace(optim_wrapper=wrapper, iter=index, work_dir="run")
            hook.after_train_iter(runner, index, outputs=dict(loss=loss))
