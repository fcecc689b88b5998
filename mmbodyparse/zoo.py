"""The pretrained models. Their input sizes and graph settings are in their weights' headers."""

from pathlib import Path

from mmbodyparse.errors import InputError
from mmbodyparse.paths import PACKAGE_DIRECTORY, get_config_directory

SCHEME = "mmbodyparse://"
_POSE_MODEL_BY_PARSER = {"tiny": "pose_tiny", "small": "pose", "base": "pose", "large": "pose"}
PARSERS = tuple(_POSE_MODEL_BY_PARSER)
POSE_MODELS = ("pose", "pose_tiny")
MODELS = PARSERS + POSE_MODELS
# In ONNX Runtime, these models' linear layers run in int8, except in the listed modules. The
# activations of those have outliers, which one scale per tensor cannot represent.
INT8_EXCLUSIONS = dict(
    small=["blocks.0.mlp"],
    base=[f"blocks.{index}.mlp.fc2" for index in (8, 9, 10, 11)],
    large=[f"blocks.{index}.mlp.fc2" for index in (17, 18, 19, 23)],
    pose=["blocks.0.mlp"],
)
_WEIGHTS_DIRECTORY = PACKAGE_DIRECTORY / "weights"


def shipped(name: str) -> tuple[Path, Path]:
    """Return the paths of the config and the packed weights of `name`, one of `MODELS`."""
    if name not in MODELS:
        raise InputError(f"The pretrained models are {list(MODELS)}; got {name!r}.")
    return get_config_directory() / f"zoo/{name}.py", _WEIGHTS_DIRECTORY / f"{name}.safetensors"


def get_graph_path(name: str) -> Path:
    """Return the path of the compressed weightless ONNX graph of `name`, one of `MODELS`."""
    return _WEIGHTS_DIRECTORY / f"{name}.onnx.gz"


def get_pose_model(model: str | Path) -> str | Path:
    """Return the pose model of a pretrained parser. A bundle's directory is returned unchanged."""
    return _POSE_MODEL_BY_PARSER.get(model, model) if isinstance(model, str) else model


def resolve_model_files(
    config: str | Path | None, checkpoint: str | Path | None, default: str | Path
) -> tuple[str | Path, str | Path]:
    """Return `config` and `checkpoint` or, if both are None, the files of the model `default`."""
    if config is None and checkpoint is None:
        return shipped(str(default))
    if config is None or checkpoint is None:
        raise InputError(
            f"`config` and `checkpoint` must both be set; got {config=}, {checkpoint=}."
        )
    return config, checkpoint
