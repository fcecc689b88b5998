"""Reads and writes the packed weights format with NumPy alone: no torch, timm or MMEngine.

A packed file is a safetensors file without the tensors that equal a pretrained encoder's.
Its metadata key `mmbodyparse` holds a `PackedHeader` as JSON, from which nothing is executed.
"""

import hashlib
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.encoders import find_encoder_file

FORMAT_VERSION = 2
_METADATA_KEY = "mmbodyparse"
_SIZE_ARGUMENTS = ("area", "input_size", "scale", "size")


@dataclass(frozen=True)
class PackedHeader:
    """The metadata of a packed file.

    Attributes:
        format_version: 1 or 2; 0 for a safetensors file that is not packed.
        encoders: By tensor name prefix, the timm `model_name`, the names of the `tensors` to take
            from its pretrained file and, from format 2 on, their `digest`.
        dataset_meta: The metainfo of the training dataset.
        preprocessing: The `pipeline` and the `normalization` of the config at packing time.
        graph_settings: Fields of `graph.Settings` that were selected for this model.
    """

    format_version: int = FORMAT_VERSION
    encoders: dict[str, dict[str, Any]] = field(default_factory=dict)
    dataset_meta: dict[str, Any] = field(default_factory=dict)
    preprocessing: dict[str, Any] = field(default_factory=dict)
    graph_settings: dict[str, Any] = field(default_factory=dict)


def _encode_metainfo(value: Any) -> Any:
    """Convert to JSON values. Arrays and dicts, whose keys may be integers, are tagged."""
    if isinstance(value, np.ndarray):
        return {"array": value.tolist(), "dtype": value.dtype.name}
    if isinstance(value, Mapping):
        return {"items": [[key, _encode_metainfo(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_encode_metainfo(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode_metainfo(value: Any) -> Any:
    if isinstance(value, dict):
        if "array" in value:
            return np.array(value["array"], value["dtype"])
        return {key: _decode_metainfo(item) for key, item in value["items"]}
    return [_decode_metainfo(item) for item in value] if isinstance(value, list) else value


@contextmanager
def _open_safetensors(path: str | Path) -> Iterator[Any]:
    """Open a file, and convert the errors of reading it to an `InputError` that names it."""
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except InputError:
        raise
    except (OSError, SafetensorError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot read the weights ({error}).") from error


def read_header(path: str | Path) -> PackedHeader:
    """Read the header of the safetensors file `path`, and none of its tensors."""
    with _open_safetensors(path) as file:
        text = (file.metadata() or {}).get(_METADATA_KEY)
        if text is None:
            return PackedHeader(format_version=0)
        fields = json.loads(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {fields['format_version']}, and this mmbodyparse "
                f"reads up to {FORMAT_VERSION}. Upgrade mmbodyparse."
            )
        fields["dataset_meta"] = _decode_metainfo(fields["dataset_meta"])
        if "normalisation" in fields["preprocessing"]:  # the key of format 1
            fields["preprocessing"]["normalization"] = fields["preprocessing"].pop("normalisation")
        return PackedHeader(**fields)


def serialize_weights(header: PackedHeader, arrays: dict[str, np.ndarray]) -> bytes:
    """Return the contents of a packed file."""
    fields = asdict(header) | {"dataset_meta": _encode_metainfo(header.dataset_meta)}
    return save(arrays, {_METADATA_KEY: json.dumps(fields)})


def compute_digest(arrays: Iterable[np.ndarray]) -> str:
    """Return the SHA-256 of the arrays' concatenated SHA-256 digests, computed in parallel."""
    with ThreadPoolExecutor() as pool:
        digests = pool.map(lambda array: hashlib.sha256(array).digest(), arrays)
        return hashlib.sha256(b"".join(digests)).hexdigest()


def _read_finite_arrays(path: str | Path) -> dict[str, np.ndarray]:
    with _open_safetensors(path) as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{path}: the tensor {name} contains NaN or infinite values.")
    return arrays


def _read_encoder_arrays(encoder: Mapping[str, Any], source: str | Path) -> dict[str, np.ndarray]:
    path = find_encoder_file(encoder["model_name"])
    with _open_safetensors(path) as file:
        arrays = {name: file.get_tensor(name) for name in encoder["tensors"]}
    if "digest" not in encoder:  # format 1
        matches = all(np.isfinite(array).all() for array in arrays.values())
    else:
        matches = compute_digest(arrays.values()) == encoder["digest"]
    if not matches:
        raise InputError(
            f"{path} does not contain the {encoder['model_name']} weights that {source} was "
            "trained with. Delete the file to download it again, or replace it."
        )
    return arrays


def read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    """Read the whole state dict of a packed file, including its encoders' tensors.

    Returns:
        Arrays by state dict name, in their stored dtypes; large trained ones are float16.

    Raises:
        InputError: A file is unreadable, a value is not finite, or an encoder's digest differs.
    """
    header, arrays = read_header(path), _read_finite_arrays(path)
    for prefix, encoder in header.encoders.items():
        encoder_arrays = _read_encoder_arrays(encoder, path)
        arrays |= {prefix + name: array for name, array in encoder_arrays.items()}
    return arrays


def _get_input_sizes(preprocessing: Mapping[str, Any]) -> dict[str, Any]:
    return {
        f"{step['type']}.{key}": np.asarray(step[key]).tolist()
        for step in preprocessing.get("pipeline", ())
        for key in _SIZE_ARGUMENTS
        if key in step
    }


def check_preprocessing(
    stored: Mapping[str, Any] | None, configured: Mapping[str, Any], source: object
) -> None:
    """Warn if the input sizes differ, and raise `InputError` if the normalizations do.

    Args:
        stored: `PackedHeader.preprocessing`; None or empty for a checkpoint without it.
        configured: The result of `config.get_preprocessing` for the config in use.
        source: The name of the weights, for messages.
    """
    if not stored:
        return
    expected, actual = (side.get("normalization") or {} for side in (stored, configured))
    for key in ("mean", "std", "bgr_to_rgb"):
        values = expected.get(key), actual.get(key)
        if None not in values and not np.allclose(*values, atol=0.01):  # type: ignore[arg-type]
            raise InputError(
                f"{source} was packed with data_preprocessor.{key}={values[0]}, "
                f"but the config sets {values[1]}."
            )
    expected, actual = _get_input_sizes(stored), _get_input_sizes(configured)
    if expected != actual:
        warnings.warn(
            f"{source} was packed with the input size {expected}, but the config sets {actual}.",
            stacklevel=2,
        )
