"""The files of an exported bundle: ONNX models, and a manifest with their `ModelSpec`s."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from mmbodyparse.errors import InputError

from .standalone import ModelSpec, Network

FORMAT_VERSION = 1
MANIFEST_NAME = "bundle.json"
MODEL_FILES = {"parser": "parser.onnx", "pose": "pose.onnx"}


def encode_manifest(specs: Mapping[str, ModelSpec]) -> bytes:
    """Serialize the spec of each key of `MODEL_FILES` that the bundle contains."""
    manifest = dict(format_version=FORMAT_VERSION) | {key: asdict(specs[key]) for key in specs}
    return json.dumps(manifest, indent=1, default=lambda array: array.tolist()).encode()


def load_bundle_network(directory: Path, key: str) -> tuple[Network, ModelSpec]:
    """Load the "parser" or the "pose" model of the bundle in `directory`."""
    from .onnx_network import OnnxNetwork

    path = directory / MANIFEST_NAME
    try:
        manifest = json.loads(path.read_bytes())
        version = int(manifest["format_version"])
        has_model = version <= FORMAT_VERSION and key in manifest
        spec = ModelSpec(**manifest[key]) if has_model else None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Write the bundle with `mmbodyparse export`."
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this mmbodyparse reads up to "
            f"{FORMAT_VERSION}. Upgrade mmbodyparse."
        )
    if spec is None:
        raise InputError(f"{path} lists no {key} model. Use pose=False, or `--no-pose`.")
    return OnnxNetwork(directory / MODEL_FILES[key]), spec
