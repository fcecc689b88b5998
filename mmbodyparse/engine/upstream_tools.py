"""Runs the analysis scripts that are installed with MMSegmentation and MMPose."""

import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from mmengine import analysis
from mmengine.config import Config
from mmengine.registry import DefaultScope

from mmbodyparse.config import iterate_dicts
from mmbodyparse.errors import InputError

from .hooks.prediction_writers import get_sample_names

_BENCHMARK_IMAGE_COUNT = 200


def run_script(package: str, name: str, arguments: list[str]) -> None:
    """Run `tools/analysis_tools/NAME.py` or `tools/misc/NAME.py` of `package` in this process."""
    spec: Any = find_spec(package)
    tools = Path(spec.origin).parent / ".mim/tools"
    paths = (tools / directory / f"{name}.py" for directory in ("analysis_tools", "misc"))
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise InputError(f"{package} has no tool {name}.py.")
    try:
        with patch.object(sys, "argv", [str(path), *arguments]):
            runpy.run_path(str(path), run_name="__main__")
    except ModuleNotFoundError as error:
        raise InputError(f"{name}.py requires a package: pip install {error.name}") from error


@contextmanager
def _adapt_get_flops(cfg: Config, arguments: list[str]) -> Iterator[None]:
    """The script passes both `input_shape` and `inputs`, which MMEngine no longer accepts."""
    compute = analysis.get_model_complexity_info

    def compute_complexity(model: Any, input_shape: Any, inputs: Any, **options: Any) -> Any:
        return compute(model, input_shape if inputs is None else None, inputs, **options)

    with patch.object(analysis, "get_model_complexity_info", compute_complexity):
        yield


@contextmanager
def _adapt_benchmark(cfg: Config, arguments: list[str]) -> Iterator[None]:
    """The script reports NaN for fewer than 200 images, and ignores a missing checkpoint."""
    if arguments and "://" not in arguments[0] and not Path(arguments[0]).is_file():
        raise InputError(f"The checkpoint {arguments[0]} does not exist.")
    dataset = cfg.test_dataloader.dataset
    cfg.test_dataloader.dataset = dict(
        type="RepeatDataset", dataset=dataset, times=_BENCHMARK_IMAGE_COUNT
    )
    yield


@contextmanager
def _adapt_browse_dataset(cfg: Config, arguments: list[str]) -> Iterator[None]:
    """The script replaces files of the images' names, and passes OpenCV a strided array."""
    from mmseg.visualization import SegLocalVisualizer

    words = [word for argument in arguments for word in argument.split("=", 1)]
    for flag, value in pairwise(words):
        if flag.startswith("--o") and Path(value).is_dir() and any(Path(value).iterdir()):
            raise InputError(f"--output-dir {value} is not empty.")
    if cfg.default_scope == "mmpose" and cfg.get("train_dataloader"):
        # MMPose's script edits `dataset.pipeline`, which dataset wrappers do not have.
        nodes = iterate_dicts(cfg.train_dataloader.dataset)
        cfg.train_dataloader.dataset = next(node for node in nodes if "pipeline" in node)
    draw = SegLocalVisualizer._draw_sem_seg

    def draw_contiguous(visualizer: Any, image: np.ndarray, *args: Any) -> np.ndarray:
        return draw(visualizer, np.ascontiguousarray(image), *args)

    with patch.object(SegLocalVisualizer, "_draw_sem_seg", draw_contiguous):
        yield


@contextmanager
def _adapt_confusion_matrix(cfg: Config, arguments: list[str]) -> Iterator[None]:
    """The script pairs a sorted, flat directory with the samples, and reads `METAINFO`."""
    from mmseg.registry import DATASETS

    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        dataset = DATASETS.build(cfg.test_dataloader.dataset)
    dataset.METAINFO = dataset.metainfo
    with TemporaryDirectory() as directory, patch.object(DATASETS, "build", return_value=dataset):
        for index, name in enumerate(get_sample_names(dataset).values()):
            path = Path(arguments[0], f"{name}.png")
            if not path.is_file():
                raise InputError(f"{path} does not exist. Write the masks with `test --out`.")
            Path(directory, f"{index:09}.png").symlink_to(path.resolve())
        arguments[0] = directory
        yield


_ADAPTERS: dict[str, Callable] = {
    "benchmark": _adapt_benchmark,
    "browse_dataset": _adapt_browse_dataset,
    "confusion_matrix": _adapt_confusion_matrix,
    "get_flops": _adapt_get_flops,
}


def run_config_tool(name: str, cfg: Config, arguments: list[str]) -> None:
    """Run a script of the config's framework whose first argument is a config.

    Args:
        name: The script's name, without `.py`.
        cfg: The result of `load_config`, which may be modified.
        arguments: The script's remaining arguments.
    """
    if name in ("benchmark", "confusion_matrix") and cfg.default_scope != "mmseg":
        raise InputError(f"{name}.py requires an MMSegmentation config.")
    if name == "confusion_matrix" and len(arguments) < 2:
        raise InputError("confusion_matrix.py takes CONFIG MASK_DIRECTORY OUTPUT_DIRECTORY.")
    adapter = _ADAPTERS[name](cfg, arguments) if name in _ADAPTERS else nullcontext()
    with TemporaryDirectory() as directory, adapter:
        path = str(Path(directory, Path(cfg.filename).name))
        cfg.dump(path)
        run_script(cfg.default_scope, name, [path, *arguments])
