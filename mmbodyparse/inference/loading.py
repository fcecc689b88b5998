"""Selects the runtime of a parser or a pose model, and loads it.

| Model | CPU | Other devices |
|---|---|---|
| Pretrained | ONNX Runtime | torch |
| Bundle | ONNX Runtime | |
| Config and checkpoint | The framework's test pipeline | The same |
"""

import gzip
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmbodyparse import zoo
from mmbodyparse.checkpoints.packed_format import read_arrays, read_header
from mmbodyparse.errors import InputError

from .bundle import load_bundle_network
from .host import has_cuda_device
from .interfaces import Parser, PoseModel
from .standalone import ModelSpec, Network, StandaloneParser, StandalonePoseModel


def _load_onnx_network(name: str) -> Network:
    from .onnx_network import load_cached_network

    graph, weights_path = zoo.get_graph_path(name).read_bytes(), zoo.shipped(name)[1]
    exclusions = zoo.INT8_EXCLUSIONS.get(name)

    def build_model() -> bytes:
        from .onnx_weights import fill_graph

        return fill_graph(gzip.decompress(graph), read_arrays(weights_path), exclusions)

    key = graph + weights_path.read_bytes() + repr(exclusions).encode()
    return load_cached_network(name, key, build_model)


def load_pretrained_network(
    name: str, device: Any = None, use_torch: bool = False
) -> tuple[Network, ModelSpec]:
    """Load one of `zoo.MODELS`.

    Args:
        name: The model's name.
        device: A torch device; by default a CUDA GPU if there is one.
        use_torch: Run in torch on a CPU too.

    Returns:
        The network, and the spec from the header of its weights.
    """
    config, weights_path = zoo.shipped(name)
    header = read_header(weights_path)
    spec = ModelSpec.from_metainfo(header.dataset_meta, header.preprocessing, header.graph_settings)
    is_cpu = not has_cuda_device() if device is None else str(device) == "cpu"
    if is_cpu and not use_torch and find_spec("onnxruntime"):  # it has no build for Python 3.15
        return _load_onnx_network(name), spec
    if not find_spec("torch"):
        raise InputError(f"device={device!r} needs torch, which is not installed.")
    from .predictor import Predictor
    from .torch_network import TorchNetwork

    return TorchNetwork(Predictor(config, weights_path).prepare_inference(device)), spec


def _load_network(model: str | Path, key: str, device: Any) -> tuple[Network, ModelSpec]:
    names = zoo.PARSERS if key == "parser" else zoo.POSE_MODELS
    if model in names:
        return load_pretrained_network(str(model), device)
    if not Path(model).is_dir():
        raise InputError(
            f"model must be one of {list(names)} or the directory of a bundle; got {model!r}."
        )
    if device is not None and str(device) != "cpu":
        raise InputError(f"The bundle {model} runs on the CPU only; got device={device!r}.")
    return load_bundle_network(Path(model), key)


def load_parser(
    model: str | Path = "small",
    config: str | Path | None = None,
    checkpoint: str | Path | None = None,
    device: Any = None,
) -> Parser:
    """Load a parser.

    Args:
        model: One of `zoo.PARSERS`, or the directory of a bundle.
        config: An MMSeg config, in place of `model`.
        checkpoint: Its checkpoint.
        device: A torch device; by default a GPU if there is one.
    """
    if config is None and checkpoint is None:
        return StandaloneParser(*_load_network(model, "parser", device))
    files = zoo.resolve_model_files(config, checkpoint, str(model))
    from .openmmlab import MMSegParser

    return MMSegParser(*files, device)


def load_pose_model(
    model: str | Path = "pose",
    config: str | Path | None = None,
    checkpoint: str | Path | None = None,
    device: Any = None,
    flip_test: bool = False,
) -> PoseModel:
    """Load a top-down pose model.

    Args:
        model: One of `zoo.POSE_MODELS`, or the directory of a bundle.
        config: An MMPose config, in place of `model`.
        checkpoint: Its checkpoint.
        device: A torch device; by default a GPU if there is one.
        flip_test: Average with the mirrored crop, at twice the time.
    """
    if config is None and checkpoint is None:
        return StandalonePoseModel(*_load_network(model, "pose", device), flip_test)
    files = zoo.resolve_model_files(config, checkpoint, str(model))
    from .openmmlab import MMPoseModel

    return MMPoseModel(*files, device, flip_test)
