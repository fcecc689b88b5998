"""Loads and inspects MMSegmentation and MMPose configs."""

import importlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS, DefaultScope

from mmbodyparse.errors import INSTALL_MMPOSE, InputError
from mmbodyparse.fileio.text import resolve_class_names
from mmbodyparse.paths import find_config

_PLUGINS = {"mmseg": "mmbodyparse.seg", "mmpose": "mmbodyparse.pose"}
_DATASET_KEYS = ("image_directory", "mask_directory", "skip_unlabeled")


def iterate_dicts(node: Any) -> Iterator[dict]:
    """Yield every dict in a config tree, in pre-order."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from iterate_dicts(child)


def set_data_root(cfg: Config, root: str) -> None:
    """Set every dataset's `data_root` to `root`, and rebase annotation files under the old one.

    A dataset without a `data_root` key keeps its paths.
    """
    old_root, cfg.data_root = cfg.get("data_root"), root
    for split in ("train", "val", "test"):
        for node in iterate_dicts([cfg.get(f"{split}_dataloader"), cfg.get(f"{split}_evaluator")]):
            if "data_root" in node:
                node["data_root"] = root
            # A dataset's own `ann_file` is relative to its `data_root` already.
            for key in ("bbox_file", "headbox_file") if "data_root" in node else ("ann_file",):
                if old_root and node.get(key) and Path(node[key]).is_relative_to(old_root):
                    node[key] = str(root / Path(node[key]).relative_to(old_root))


def get_dataloaders(cfg: Config) -> list[dict]:
    """Return the configs of the training, validation and test dataloaders that are set."""
    loaders = (cfg.get(f"{split}_dataloader") for split in ("train", "val", "test"))
    return list(filter(None, loaders))


def _apply_dataset_options(cfg: Config, options: dict[str, Any]) -> None:
    """Pop the options that describe the data, and apply them to every dataset."""
    datasets = [node for node in iterate_dicts(get_dataloaders(cfg)) if "data_root" in node]
    if "data_root" in options:
        set_data_root(cfg, str(options.pop("data_root")))
    arguments = {key: options.pop(key) for key in _DATASET_KEYS if key in options}
    if (arguments or "classes" in options) and cfg.get("default_scope") != "mmseg":
        raise InputError(f"{[*arguments] or ['classes']} apply only to segmentation configs.")
    for dataset in datasets:
        dataset.update(arguments)
    if "classes" in options or isinstance(cfg.get("classes"), str):
        cfg.classes = names = resolve_class_names(options.pop("classes", cfg.get("classes")))
        for dataset in datasets:
            dataset["metainfo"] = {**(dataset.get("metainfo") or {}), "classes": names}
        for node in iterate_dicts(cfg.model):
            if "num_classes" in node:
                node["num_classes"] = len(names)


def decodes_bfloat16(cfg: Config) -> bool:
    """Return whether the model can predict under bfloat16 autocast.

    MMPose's heads pass their heatmaps to NumPy, which has no bfloat16. A head that converts them
    declares `supports_bfloat16 = True`. Call this with the result of `load_config`.
    """
    if cfg.default_scope != "mmpose":
        return True
    head = cfg.model.head.type
    if isinstance(head, str):
        head = importlib.import_module("mmpose.registry").MODELS.get(head)
    return getattr(head, "supports_bfloat16", False)


def get_dataset_meta(cfg: Config) -> dict[str, Any]:
    """Return the metainfo of the test dataset, without reading its annotations."""
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        dataset = {**cfg.test_dataloader.dataset, "lazy_init": True, "pipeline": []}
        return DATASETS.build(dataset).metainfo


def get_inference_pipeline(cfg: Config) -> list[dict]:
    """Return the transforms of the test pipeline that do not load a file."""
    pipeline = next(node for node in iterate_dicts(cfg.test_dataloader) if "pipeline" in node)
    return [step for step in pipeline["pipeline"] if not is_loading_transform(step)]


def is_loading_transform(step: dict) -> bool:
    """Return whether a transform loads a file, by OpenMMLab's convention of `Load...` names."""
    return str(step["type"]).rpartition(".")[2].startswith("Load")


def replace_image_loaders(config: Any) -> None:
    """Replace both frameworks' image loaders by `LoadUprightImage` in a config tree, in place.

    A loader that sets a decoder, a color type or a file backend is kept.
    """
    for node in iterate_dicts(config):
        node_type = node.get("type")
        name = getattr(node_type, "__name__", str(node_type)).rpartition(".")[2]
        options = {key for key, value in node.items() if value is not None}
        if name in ("LoadImageFromFile", "LoadImage") and options <= {"type", "to_float32"}:
            to_float32 = bool(node.get("to_float32"))
            node.clear()
            node.update(type="LoadUprightImage", to_float32=to_float32)


def get_preprocessing(cfg: Config) -> dict[str, Any]:
    """Return the test `pipeline`, `normalization` and pose `codec` that packed weights store."""
    return dict(
        pipeline=get_inference_pipeline(cfg),
        normalization=cfg.model.get("data_preprocessor"),
        codec=cfg.model.get("head", {}).get("decoder"),
    )


def load_config(path: str | Path, options: dict[str, Any] | None = None) -> Config:
    """Read a config, register its framework's components, and apply `--cfg-options`.

    Args:
        path: A config file, or its path under the packaged `configs` directory.
        options: Values by dotted key. The keys `data_root`, `image_directory`, `mask_directory`
            and `skip_unlabeled` apply to every dataset, and `classes` also to the heads.

    Returns:
        The merged config.
    """
    cfg = Config.fromfile(str(find_config(path)))
    options = dict(options or {})
    _apply_dataset_options(cfg, options)
    cfg.merge_from_dict(options)
    for loader in get_dataloaders(cfg):
        if loader.get("persistent_workers") and not loader.get("num_workers"):
            loader["persistent_workers"] = False  # torch rejects this combination
    if cfg.get("default_scope") not in _PLUGINS:
        raise InputError(f"{path}: default_scope must be one of {list(_PLUGINS)}.")
    if cfg.default_scope == "mmpose" and find_spec("mmpose") is None:
        raise InputError(f"MMPose is not installed. Run: {INSTALL_MMPOSE}")
    importlib.import_module(_PLUGINS[cfg.default_scope])
    return cfg
