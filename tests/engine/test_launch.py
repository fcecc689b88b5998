import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from running import run_cli
from torch.optim.optimizer import register_optimizer_step_pre_hook

from mmbodyparse.checkpoints.packed import read_checkpoint
from mmbodyparse.engine import launch


def run_train(model, iteration_count, *flags, options=(), work_dir="run"):
    options = [f"train_cfg.max_iters={iteration_count}", "train_dataloader.batch_size=2", *options]
    arguments = [model.config, *model.shared, "--work-dir", work_dir, *flags]
    return run_cli("train", *arguments, "--cfg-options", *options)


@contextmanager
def record_learning_rates():
    rates = []
    with register_optimizer_step_pre_hook(lambda o, *_: rates.append(o.param_groups[0]["lr"])):
        yield rates


def test_amp_uses_bfloat16_where_supported(untrained_parser):
    dtypes = set()

    def record_dtype(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d) and module.training:
            dtypes.add(output.dtype)

    with torch.nn.modules.module.register_module_forward_hook(record_dtype):
        assert not run_train(untrained_parser, 1, "--amp", "--no-validate")
    is_old_gpu = torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 0)
    assert dtypes == {torch.float16 if is_old_gpu else torch.bfloat16}


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_amp_on_a_gpu_scales_the_loss_only_in_float16(has_bfloat16, monkeypatch):
    monkeypatch.setattr(launch, "get_device", lambda: "cuda")
    monkeypatch.setattr(launch, "_has_bfloat16_gpu", lambda: has_bfloat16)
    cfg = launch.load_run_config("quickstart.py")
    launch._configure_optimizer_wrapper(cfg, amp=True)
    expected = ("bfloat16", dict(enabled=False)) if has_bfloat16 else (None, None)
    assert cfg.optim_wrapper.type == "AmpOptimWrapper"
    assert (cfg.optim_wrapper.get("dtype"), cfg.optim_wrapper.get("loss_scale")) == expected


def test_auto_scale_lr_and_runner_type(untrained_parser, capsys, monkeypatch):
    class CustomRunner(Runner):
        def train(self):
            print("custom runner")
            return super().train()

    monkeypatch.setitem(RUNNERS.module_dict, "CustomRunner", CustomRunner)
    options = ["param_scheduler=None", "optim_wrapper.optimizer.lr=0.004"]
    options += ["runner_type=CustomRunner", "auto_scale_lr.base_batch_size=8"]
    with record_learning_rates() as rates:
        assert not run_train(
            untrained_parser, 1, "--auto-scale-lr", "--no-validate", options=options
        )
    assert rates == [0.001]
    assert "custom runner" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "option", "message"),
    [
        ("train", "model.decode_head.num_classes=5", "num_classes=5, but the dataset has 7"),
        ("test", "model.decode_head.num_classes=5", "of a different shape"),
        ("test", "model.decode_head.contour_attention=False", "not in the model"),
        ("test", "model.decode_head.num_convs=2", "missing"),
    ],
)
def test_mismatch_fails_before_the_first_step(untrained_parser, capsys, command, option, message):
    model = untrained_parser
    checkpoint = [model.checkpoint] * (command == "test")
    assert run_cli(command, model.config, *checkpoint, *model.shared, "--cfg-options", option)
    output = capsys.readouterr()
    assert message in output.err and "Iter(" not in output.out


def test_errors_name_missing_and_truncated_files(untrained_parser, capsys):
    config = "backbones/attentive_r18_4xb4-20k_pascal-336x336.py"
    assert run_cli("train", config, "--cfg-options", "data_root=absent_directory")
    assert "absent_directory" in capsys.readouterr().err
    Path("truncated.pth").write_bytes(untrained_parser.checkpoint.read_bytes()[:999])
    for name in ("absent.pth", "truncated.pth"):
        assert run_cli("test", untrained_parser.config, name, *untrained_parser.shared)
        assert name in capsys.readouterr().err


def test_pretrained_weights_load_or_fail(untrained_parser, capsys):
    init_cfg = ["type=Pretrained", f"checkpoint={untrained_parser.checkpoint}"]
    options = [f"model.backbone.init_cfg.{item}" for item in init_cfg]
    assert run_train(untrained_parser, 1, "--no-validate", options=options)
    assert "Only 0 of the" in capsys.readouterr().err
    options.append("model.backbone.init_cfg.prefix=backbone.")
    assert not run_train(untrained_parser, 1, "--no-validate", options=options)


def test_fine_tuning_reinitializes_only_the_classifiers(untrained_parser):
    shutil.copytree(untrained_parser.root, "data")
    Path("finetune.py").write_text(
        f"_base_ = {str(untrained_parser.config)!r}\n"
        "dataset = dict(type='BodyPartDataset', metainfo=dict(classes=list('abcdefghi')))\n"
        "train_dataloader = dict(dataset=dataset)\n"
        "model = dict(decode_head=dict(num_classes=9))\n"
        f"load_from = {str(untrained_parser.checkpoint)!r}\n"
        "train_cfg = dict(max_iters=1)\n"
        "optim_wrapper = dict(optimizer=dict(lr=0.0))\n"
    )
    source = Path("finetune.py").read_text()
    flags = ["--data-root", "data", "--work-dir", ".", "--no-validate"]
    assert not run_cli("train", "finetune.py", *flags)
    assert Path("finetune.py").read_text() == source  # the Runner dumps its config to work_dir
    old_state = read_checkpoint(untrained_parser.checkpoint)["state_dict"]
    new_state = read_checkpoint("iter_1.pth")["state_dict"]
    assert len(new_state["decode_head.conv_seg.bias"]) == 9
    kernels = [n for n, t in old_state.items() if t.ndim == 4 and t.shape == new_state[n].shape]
    assert any(name.startswith("decode_head.") for name in kernels)
    for name in kernels:
        torch.testing.assert_close(new_state[name], old_state[name])


SAVE_EVERY_STEP = [
    "default_hooks.checkpoint.interval=1",
    "default_hooks.checkpoint.max_keep_ckpts=1",
]


def test_resume_skips_truncated_checkpoint(untrained_parser, capsys):
    flags = ["--resume", "--no-validate"]
    assert not run_train(untrained_parser, 3, *flags, options=SAVE_EVERY_STEP)
    os.truncate("run/iter_3.pth", 5000)
    Path("run/last_checkpoint").write_text("")
    assert not run_train(untrained_parser, 4, *flags, options=SAVE_EVERY_STEP)
    assert "resumed epoch: 0, iter: 2" in capsys.readouterr().out
    checkpoint = read_checkpoint("run/iter_4.pth")
    assert checkpoint["meta"]["iter"] == checkpoint["optimizer"]["state"][0]["step"] == 4


def test_divergence_keeps_the_last_finite_checkpoint(untrained_parser, capsys):
    options = [*SAVE_EVERY_STEP, "optim_wrapper.optimizer.lr=1e12"]
    assert run_train(untrained_parser, 20, "--no-validate", options=options) == 1
    assert "Training diverged" in capsys.readouterr().err
    paths = list(Path("run").glob("*.pth"))
    assert paths and not Path("run/iter_20.pth").exists()
    for path in paths:
        assert all(t.isfinite().all() for t in read_checkpoint(path)["state_dict"].values())


def test_documented_ema_save_best_and_tensorboard_options(untrained_parser):
    Path("monitored.py").write_text(
        f"_base_ = {str(untrained_parser.config)!r}\n"
        "custom_hooks = [dict(type='EMAHook', momentum=0.1)]\n"
        "default_hooks = dict(checkpoint=dict(save_best='mIoU'))\n"
        "visualizer = dict(vis_backends=[dict(type='LocalVisBackend'),"
        " dict(type='TensorboardVisBackend')])\n"
        "val_dataloader = dict(dataset=dict(indices=2))\n"
    )
    model = type(untrained_parser)(config="monitored.py", shared=untrained_parser.shared)
    assert not run_train(model, 1)
    assert not run_train(model, 2, "--resume")
    assert read_checkpoint("run/iter_2.pth")["ema_state_dict"]["steps"] == 2
    assert "max_iters=2" in Path("run/monitored.py").read_text()
    assert any(b"mIoU" in path.read_bytes() for path in Path("run").glob("*/vis_data/events.*"))
    (best,) = Path("run").glob("best_mIoU_*.pth")
    assert not run_cli("test", "monitored.py", best, *model.shared)
