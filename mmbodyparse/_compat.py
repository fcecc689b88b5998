"""Shims that let the last OpenMMLab releases run on current Python, torch and NumPy.

This module must be imported before `mmseg.models` or `mmpose.datasets`. In an environment where
the package is installed, `startup/mmbodyparse.pth` does so on the first import of either.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.logging import HistoryBuffer
from mmengine.registry import DefaultScope
from mmengine.runner import checkpoint


class _MissingOps:
    """A stub for mmcv's compiled extension that raises only when an op is called."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith("__"):
            raise AttributeError(name)

        def raise_missing_op(*args: Any, **kwargs: Any) -> None:
            raise RuntimeError(f"The op {name!r} requires the compiled mmcv, not mmcv-lite.")

        return raise_missing_op


def _patch_mmcv_lite() -> None:
    # MMEngine and MMCV probe for the extension with `find_loader`, which Python 3.14 removed.
    vars(pkgutil).setdefault("find_loader", find_spec)
    if find_spec("mmcv._ext") is None:
        from mmcv.utils import ext_loader

        ext_loader.load_ext = lambda name, functions: _MissingOps()


def _create_coco_evaluation(
    ground_truth: Any, detections: Any, iou_type: str, sigmas: np.ndarray, use_area: bool = True
) -> Any:
    """Create pycocotools' `COCOeval` from the arguments of xtcocotools' class."""
    if iou_type != "keypoints" or not use_area:
        raise ValueError(
            f"iou_type={iou_type!r} with use_area={use_area} requires xtcocotools; "
            "see docs/getting_started.md."
        )
    module = importlib.import_module("pycocotools.cocoeval")
    evaluation = module.COCOeval(ground_truth, detections, iou_type)
    evaluation.params.kpt_oks_sigmas = sigmas
    return evaluation


def _patch_xtcocotools() -> None:
    """Substitute pycocotools for a missing xtcocotools, or for its outdated extension."""
    if "xtcocotools" in sys.modules:
        return
    if find_spec("xtcocotools") is None:
        suffixes = ["", ".coco", ".mask"]
        evaluation = sys.modules["xtcocotools.cocoeval"] = ModuleType("xtcocotools.cocoeval")
        evaluation.__dict__["COCOeval"] = _create_coco_evaluation
    else:
        suffixes = ["._mask"]
    for suffix in suffixes:
        sys.modules[f"xtcocotools{suffix}"] = importlib.import_module(f"pycocotools{suffix}")


def _get_history_statistic(owner: Any, name: str) -> Any:
    """Replace `getattr` in checkpoints, with only the lookups that `HistoryBuffer` pickles."""
    if owner is HistoryBuffer and name in ("min", "max", "mean", "current"):
        return getattr(HistoryBuffer, name)
    raise ValueError(f"A checkpoint may not look up the attribute {name!r}.")


def _add_safe_globals() -> None:
    """Allow the types that MMEngine stores. Another library's `safe_globals` can remove them."""
    allowed: list[Any] = [HistoryBuffer, np.ndarray, np.dtype]
    allowed += {type(np.dtype(code)) for code in "?bBhHiIlLqQefdUS"}
    allowed.append((_get_history_statistic, "builtins.getattr"))
    for name in ("_reconstruct", "scalar"):
        function = getattr(importlib.import_module("numpy._core.multiarray"), name)
        allowed += [(function, f"numpy.{core}.multiarray.{name}") for core in ("core", "_core")]
    torch.serialization.add_safe_globals(allowed)


def load_weights(*args: Any, **kwargs: Any) -> Any:
    """Call `torch.load` with `weights_only=True`, which no environment variable overrides."""
    _add_safe_globals()
    return torch.load(*args, **kwargs | {"weights_only": True})


def _load_weights_from_url(*args: Any, **kwargs: Any) -> Any:
    _add_safe_globals()
    return torch.hub.load_state_dict_from_url(*args, **kwargs | {"weights_only": True})


class _WeightsOnlyTorch:
    """`torch` as MMEngine's checkpoint module sees it, in the loaders of all its schemes."""

    def __getattr__(self, name: str) -> Any:
        return load_weights if name == "load" else getattr(torch, name)


def _patch_checkpoint_loaders() -> None:
    _add_safe_globals()
    checkpoint.torch = _WeightsOnlyTorch()
    checkpoint.load_url = _load_weights_from_url


def _patch_pose_metainfo(module: Any) -> None:
    """MMPose resolves `configs/_base_/datasets/NAME.py` against the working directory first.

    In this repository that path is a dataloader config, so fall back to MMPose's own file.
    """
    directory = Path(module.__file__).parents[2] / ".mim/configs/_base_/datasets"

    def load_metainfo(filename: str) -> Config:
        cfg, packaged_path = Config.fromfile(filename), directory / Path(filename).name
        is_shadowing = "dataset_info" not in cfg and packaged_path.is_file()
        return Config.fromfile(packaged_path) if is_shadowing else cfg

    module.Config = SimpleNamespace(fromfile=load_metainfo)


def _patch_segmentation_inference(module: Any) -> None:
    """`inference_model` builds its pipeline in the current scope, which MMPose may have set."""
    prepare_data = module._preprare_data

    @wraps(prepare_data)
    def prepare_data_in_scope(images: Any, model: Any) -> Any:
        with DefaultScope.overwrite_default_scope(model.cfg.get("default_scope", "mmseg")):
            return prepare_data(images, model)

    module._preprare_data = prepare_data_in_scope


_MODULE_PATCHES = {
    "mmpose.datasets.datasets.utils": _patch_pose_metainfo,
    "mmseg.apis.inference": _patch_segmentation_inference,
}


class _PatchingFinder:
    """Applies `_MODULE_PATCHES` on import, so that neither framework is imported eagerly."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in _MODULE_PATCHES else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                _MODULE_PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def _patch_framework_modules() -> None:
    for name in _MODULE_PATCHES.keys() & sys.modules.keys():
        _MODULE_PATCHES[name](sys.modules[name])
    sys.meta_path.insert(0, _PatchingFinder)


_patch_mmcv_lite()
_patch_xtcocotools()
_patch_checkpoint_loaders()
_patch_framework_modules()
