"""Training and testing with MMEngine's Runner, for configs of either framework."""

import importlib
import uuid
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.runner import Runner
from mmengine.visualization import Visualizer

from mmbodyparse.config import decodes_bfloat16, get_dataloaders, load_config, replace_image_loaders
from mmbodyparse.errors import InputError

from .distributed import destroy_cpu_process_group, set_launcher
from .hooks.checkpoint_archive import find_latest_valid_checkpoint
from .hooks.prediction_writers import KeypointDumpMetric, MaskWriterHook, VisualizationWriterHook

# As in configs/_base_/default_runtime.py, for configs that do not inherit it.
_DEFAULT_HOOKS = dict(
    checks=dict(type="SetupCheckHook"),
    divergence=dict(type="DivergenceCheckHook"),
    resume=dict(type="ResumeHook"),
    archive=dict(type="CheckpointArchiveHook"),
)


def load_run_config(
    config: str | Path,
    options: dict[str, Any] | None = None,
    work_dir: str | None = None,
    launcher: str = "none",
) -> Config:
    """Load a config as `load_config` does, and add the settings of the flags of that name."""
    cfg = load_config(config, options)
    cfg.work_dir = work_dir or cfg.get("work_dir") or f"work_dirs/{Path(config).stem}"
    set_launcher(cfg, launcher)
    cfg.default_hooks = {**_DEFAULT_HOOKS, **cfg.get("default_hooks", {})}
    cfg.randomness = {"seed": None, "diff_rank_seed": True, **cfg.get("randomness", {})}
    return cfg


def _has_bfloat16_gpu() -> bool:
    return get_device() == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def _enable_mixed_precision_evaluation(cfg: Config) -> None:
    supports_bfloat16 = decodes_bfloat16(cfg)
    if get_device() == "cpu" and not supports_bfloat16:
        return
    if _has_bfloat16_gpu():
        torch.set_autocast_dtype("cuda", torch.bfloat16 if supports_bfloat16 else torch.float16)
    for loop in filter(None, (cfg.get("val_cfg"), cfg.get("test_cfg"))):
        loop["fp16"] = True  # autocast with the device's default dtype


def _configure_optimizer_wrapper(cfg: Config, amp: bool) -> None:
    wrapper = cfg.optim_wrapper
    wrapper_type = wrapper.get("type", "OptimWrapper")
    if wrapper_type == "CpuAmpOptimWrapper" or (amp and wrapper_type == "OptimWrapper"):
        wrapper.type = "AmpOptimWrapper"
        # MMPose's heads also convert heatmaps to NumPy in `loss`, to log their accuracy.
        if _has_bfloat16_gpu() and decodes_bfloat16(cfg):
            wrapper.update(dtype="bfloat16", loss_scale=dict(enabled=False))
    if wrapper.get("type") == "AmpOptimWrapper" and get_device() == "cpu":
        wrapper.type = "CpuAmpOptimWrapper"
        for key in ("loss_scale", "dtype"):
            wrapper.pop(key, None)
        if not decodes_bfloat16(cfg):
            cfg.model.train_cfg = {**(cfg.model.get("train_cfg") or {}), "compute_acc": False}


def _can_replace_config_dump(cfg: Config, training: bool) -> bool:
    """The Runner dumps the config to `work_dir`, and keeps a copy in each run's log directory."""
    path = Path(cfg.work_dir, Path(cfg.filename).name)
    if not path.exists():
        return True
    if not training or path.samefile(cfg.filename):
        return False
    copies = Path(cfg.work_dir).glob("*/vis_data/config.py")
    return any(copy.read_bytes() == path.read_bytes() for copy in copies)


def _build_runner(cfg: Config, training: bool) -> Runner:
    checkpoint = cfg.get("load_from")
    if checkpoint and "://" not in checkpoint and not Path(checkpoint).expanduser().is_file():
        raise InputError(f"The checkpoint {checkpoint} does not exist.")
    replace_image_loaders(get_dataloaders(cfg))
    if get_device() == "cpu":
        for loader in get_dataloaders(cfg):
            loader.pop("pin_memory", None)  # torch warns that it has no effect
    if cfg.filename and not _can_replace_config_dump(cfg, training):
        cfg = Config(cfg.to_dict())  # without a filename, it is dumped as TIMESTAMP.py
    # Visualizers are cached by name, and an earlier run's would write to that run's directory.
    if Visualizer.check_instance_created((cfg.get("visualizer") or {}).get("name")):
        cfg.visualizer.name += f"_{uuid.uuid4().hex}"
    if "runner_type" in cfg:
        return importlib.import_module(f"{cfg.default_scope}.registry").RUNNERS.build(cfg)
    return Runner.from_cfg(cfg)


def find_resume_checkpoint(cfg: Config) -> str | None:
    """Return the latest valid checkpoint in the directory where `cfg` saves checkpoints."""
    hook, directory = cfg.default_hooks.get("checkpoint") or {}, Path(cfg.work_dir)
    if hook.get("out_dir") not in (None, cfg.work_dir):
        directory = Path(hook["out_dir"], directory.name)
    return find_latest_valid_checkpoint(directory, hook.get("filename_tmpl"))


def run_training(
    cfg: Config,
    *,
    resume: str | None = None,
    amp: bool = False,
    validate: bool = True,
    auto_scale_lr: bool = False,
) -> None:
    """Train a config.

    Args:
        cfg: The result of `load_run_config`, which is modified.
        resume: A checkpoint to resume from, or "auto" for the latest one, if there is any.
        amp: Use mixed precision: bfloat16, or float16 on a GPU that lacks it.
        validate: Run the validation loop.
        auto_scale_lr: Scale the learning rate by the total batch size.
    """
    _configure_optimizer_wrapper(cfg, amp)
    if not validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    if amp:
        _enable_mixed_precision_evaluation(cfg)
    if auto_scale_lr:
        if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
            raise InputError(
                "--auto-scale-lr requires the total batch size that the learning rate was chosen "
                "for: --cfg-options auto_scale_lr.base_batch_size=N."
            )
        cfg.auto_scale_lr.enable = True
    if resume not in (None, "auto"):
        cfg.resume, cfg.load_from = True, resume
    elif resume or (cfg.get("resume") and not cfg.get("load_from")):
        checkpoint = find_resume_checkpoint(cfg)
        cfg.resume, cfg.load_from = checkpoint is not None, checkpoint or cfg.get("load_from")
    _build_runner(cfg, training=True).train()
    destroy_cpu_process_group(cfg)


def _enable_tta(cfg: Config) -> None:
    if cfg.default_scope == "mmpose":
        cfg.model.test_cfg = {**(cfg.model.get("test_cfg") or {}), "flip_test": True}
        return
    if "tta_pipeline" not in cfg:
        raise InputError("--tta requires tta_pipeline in the config.")
    cfg.test_dataloader.dataset.pipeline = cfg.tta_pipeline
    cfg.model = dict(cfg.get("tta_model") or dict(type="SegTTAModel"), module=cfg.model)


def run_testing(
    cfg: Config,
    checkpoint: str,
    *,
    amp: bool = False,
    tta: bool = False,
    output_directory: str | None = None,
    visualization_directory: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Evaluate a checkpoint on the config's test set.

    Args:
        cfg: The result of `load_run_config`, which is modified.
        checkpoint: A path or URL.
        amp: Use mixed precision.
        tta: Use test-time augmentation.
        output_directory: Where to save masks, or `predictions.pkl` for a pose config.
        visualization_directory: Where to save visualizations.
        overwrite: Replace files that are not this checkpoint's earlier results.

    Returns:
        The metrics by name.
    """
    cfg.resume, cfg.load_from = False, checkpoint
    is_pose = cfg.default_scope == "mmpose"
    if amp:
        _enable_mixed_precision_evaluation(cfg)
    if tta:
        _enable_tta(cfg)
    if visualization_directory and not cfg.get("visualizer"):
        raise InputError("--show-dir requires visualizer in the config.")
    if visualization_directory and is_pose:
        cfg.visualizer.backend = "matplotlib"  # the OpenCV backend fails on NumPy 2.4
    runner = _build_runner(cfg, training=False)
    if not is_pose:
        from mmbodyparse.seg.segmentors.tta import configure_tta

        configure_tta(runner)
    if visualization_directory:
        runner.register_hook(VisualizationWriterHook(visualization_directory, overwrite))
    if output_directory and is_pose:
        metric = KeypointDumpMetric(output_directory, checkpoint, overwrite)
        runner.test_evaluator.metrics.append(metric)
    elif output_directory:
        runner.register_hook(MaskWriterHook(output_directory, overwrite))
    metrics = runner.test()
    destroy_cpu_process_group(cfg)
    return metrics
