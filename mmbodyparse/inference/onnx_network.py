"""Runs ONNX models on the CPU, and caches those of the pretrained weights."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.writer import atomic_path

from .host import get_thread_count

_CACHE_VERSION = 4  # increase when `onnx_weights.fill_graph` changes its result


def _create_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    options.log_severity_level = 3  # errors only
    options.enable_mem_pattern = False  # a pattern is kept for every input shape
    # Idle threads would otherwise spin while the graph needs their cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def _create_session(
    model: Path | bytes, options: onnxruntime.SessionOptions
) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxNetwork:
    """A `Network` from an ONNX file, or its contents, whose input `images` is float32 (B,3,H,W)."""

    device = "cpu"

    def __init__(self, model: Path | bytes) -> None:
        try:
            self._session = _create_session(model, _create_options())
        except Exception as error:  # ONNX Runtime's exceptions have no common base class
            name = model if isinstance(model, Path) else "The model"
            raise InputError(f"{name} cannot be loaded by ONNX Runtime: {error}") from error
        self._output_names = [output.name for output in self._session.get_outputs()]

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        batch = images.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        outputs = self._session.run(None, {"images": batch})
        return dict(zip(self._output_names, outputs, strict=True))


def get_cache_directory() -> Path:
    """Return the directory of the compiled pretrained models: `MMBODYPARSE_CACHE`, if set."""
    return Path(os.environ.get("MMBODYPARSE_CACHE", "~/.cache/mmbodyparse/models")).expanduser()


def _save_optimized_model(model: bytes, path: Path) -> None:
    options = _create_options()
    # The highest level depends on the processor, and machines may share a home directory.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with atomic_path(path) as partial_path:
        options.optimized_model_filepath = str(partial_path)
        _create_session(model, options)


def load_cached_network(name: str, key: bytes, build_model: Callable[[], bytes]) -> OnnxNetwork:
    """Load an optimized model from the cache, after building it if it is missing or damaged.

    Args:
        name: Begins the file's name.
        key: All the data on which the model depends.
        build_model: Returns the serialized ONNX model.
    """
    digest = hashlib.sha256(key + f"{onnxruntime.__version__} {_CACHE_VERSION}".encode())
    path = get_cache_directory() / f"{name}-{digest.hexdigest()[:16]}.onnx"
    with suppress(InputError):
        return OnnxNetwork(path)
    model = build_model()
    try:
        _save_optimized_model(model, path)
        return OnnxNetwork(path)
    except Exception:  # a read-only or full disk costs time, but is no reason to fail
        return OnnxNetwork(model)
