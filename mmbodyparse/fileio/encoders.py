"""Locates the weight file of a pretrained timm encoder, without importing torch or timm."""

import importlib
import os
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from mmbodyparse.errors import InputError

_FILENAME = "model.safetensors"


def get_local_encoder_path(model_name: str) -> Path:
    """Return the path at which the user may supply the weights of `model_name`."""
    directory = os.environ.get("MMBODYPARSE_ENCODERS", "~/.cache/mmbodyparse/encoders")
    return Path(directory).expanduser() / f"{model_name}.safetensors"


def _find_cached_file(repository: str) -> Path | None:
    """Read Hugging Face's documented cache layout: its own lookup takes 0.4 s to import."""
    directory = Path(HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    reference = directory / "refs" / "main"
    if not reference.is_file():
        return None
    path = directory / "snapshots" / reference.read_text().strip() / _FILENAME
    return path if path.is_file() else None


def find_encoder_file(model_name: str) -> Path:
    """Find an encoder's weights: the user's copy, Hugging Face's cache, or else a download.

    Args:
        model_name: A timm model name, such as `resnet50.a1_in1k`. Only a name without a pretrained
            tag requires timm, to look up the default tag.

    Returns:
        The path of a safetensors file.

    Raises:
        InputError: If the file is not on disk and the download fails.
    """
    local_path = get_local_encoder_path(model_name)
    if local_path.is_file():
        return local_path
    repository = f"timm/{model_name}"
    if "." not in model_name:
        cfg = importlib.import_module("timm").get_pretrained_cfg(model_name)
        repository = getattr(cfg, "hf_hub_id", None) or repository
    if cached_path := _find_cached_file(repository):
        return cached_path

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, _FILENAME))
    except Exception as error:  # the client does not wrap the errors of its HTTP library
        raise InputError(
            f"The encoder {model_name} is not cached and could not be downloaded "
            f"({type(error).__name__}). Download "
            f"https://huggingface.co/{repository}/resolve/main/{_FILENAME} "
            f"and save it as {local_path}."
        ) from error
