"""The network that maps `PriorFeatures` to logit offsets for Pascal's seven parts.

An offset is the part's geodesic likelihood plus a learned residual. One MLP encodes each pair of a
superpixel and a bone, and its outputs are max-pooled over the bones of each type. A second MLP
reads the pooled values and the superpixel's context; its second layer also reads the neighbors'
first layer. The residuals of an ensemble of such networks are averaged.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from mmbodyparse.errors import InputError
from mmbodyparse.graph._jit import compile_kernel
from mmbodyparse.paths import PACKAGE_DIRECTORY
from mmbodyparse.structures.classes import PASCAL

from .features import BONE_TYPE_COUNT, CONTEXT_FEATURES, PAIR_FEATURES, PriorFeatures

PRETRAINED_PATH = PACKAGE_DIRECTORY / "weights" / "pose_prior.safetensors"
_PAIR_CHANNELS, _BONE_CHANNELS, _HIDDEN_CHANNELS = 16, 4, 32
# The tensors of one network; weights are (..., in_channels, out_channels). A file stacks the
# members of the ensemble along an additional first axis.
TENSOR_SHAPES = {
    "pair.weight": (BONE_TYPE_COUNT, len(PAIR_FEATURES), _PAIR_CHANNELS),
    "pair.bias": (BONE_TYPE_COUNT, _PAIR_CHANNELS),
    "bone.weight": (_PAIR_CHANNELS, _BONE_CHANNELS),
    "bone.bias": (_BONE_CHANNELS,),
    "pooled.weight": (BONE_TYPE_COUNT, _BONE_CHANNELS, _HIDDEN_CHANNELS),
    "context.weight": (len(CONTEXT_FEATURES), _HIDDEN_CHANNELS),
    "context.bias": (_HIDDEN_CHANNELS,),
    "hidden.weight": (_HIDDEN_CHANNELS, _HIDDEN_CHANNELS),
    "hidden.bias": (_HIDDEN_CHANNELS,),
    "neighbor.weight": (_HIDDEN_CHANNELS, _HIDDEN_CHANNELS),
    "output.weight": (_HIDDEN_CHANNELS, len(PASCAL)),
    "output.bias": (len(PASCAL),),
}
_PROXIMITY = PAIR_FEATURES.index("proximity")
_GEODESICS = [CONTEXT_FEATURES.index(f"geodesic_{part}") for part in PASCAL[1:]]

Weights = Sequence[Mapping[str, Any]]


class Operations(NamedTuple):
    """The operations that differ between NumPy and torch.

    Attributes:
        project: Maps a weight (in,out) and inputs (in,n) to outputs (out,n).
        relu: The activation.
        max_pool: Maps values (k,P), their segment ids (P,) and a segment count R to the segments'
            maxima (k,R), which are at least 0.
    """

    project: Callable
    relu: Callable
    max_pool: Callable


def compute_residuals(weights: Mapping[str, Any], features: PriorFeatures, ops: Operations) -> Any:
    """Run one network on arrays or tensors, and return its gated residuals (7,R)."""

    def apply_layer(name: str, inputs: Any, *bone_type: int) -> Any:
        outputs = ops.project(weights[f"{name}.weight"][bone_type], inputs)
        return outputs + weights[f"{name}.bias"][bone_type][:, None]

    hidden = apply_layer("context", features.context)
    for bone_type, pairs in enumerate(features.pairs):
        encoded = apply_layer("bone", ops.relu(apply_layer("pair", pairs, bone_type)))
        segment_ids = features.pair_superpixels[bone_type]
        pooled = ops.max_pool(encoded * pairs[_PROXIMITY], segment_ids, len(features.gate))
        hidden = hidden + ops.project(weights["pooled.weight"][bone_type], pooled)
    hidden = ops.relu(hidden)
    messages = ops.project(weights["neighbor.weight"], (features.neighbor_weights @ hidden.T).T)
    hidden = hidden + ops.relu(apply_layer("hidden", hidden) + messages)
    return apply_layer("output", hidden) * features.gate


@compile_kernel
def _multiply_transposed(weight: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """Add weight.T @ inputs to `out`. BLAS would leave threads spinning beside the networks'."""
    last, zero = len(weight) - 1, np.float32(0)
    for k in range(len(out)):
        for first in range(0, len(weight), 4):
            second, third = np.uintp(min(first + 1, last)), np.uintp(min(first + 2, last))
            fourth = np.uintp(min(first + 3, last))
            a = weight[first, k]
            b = weight[second, k] if first + 1 <= last else zero
            c = weight[third, k] if first + 2 <= last else zero
            d = weight[fourth, k] if first + 3 <= last else zero
            for i in range(out.shape[1]):
                total = a * inputs[np.uintp(first), i] + b * inputs[second, i]
                out[k, i] += total + c * inputs[third, i] + d * inputs[fourth, i]


def _apply_weight(weight: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    out = np.zeros((weight.shape[1], inputs.shape[1]), np.float32)
    _multiply_transposed(weight, np.ascontiguousarray(inputs, np.float32), out)
    return out


def _max_pool(values: np.ndarray, segment_ids: np.ndarray, count: int) -> np.ndarray:
    pooled = np.zeros((len(values), count), np.float32)
    indices = np.arange(len(values))[:, None] * count + segment_ids
    np.maximum.at(pooled.reshape(-1), indices.ravel(), values.ravel())
    return pooled


_NUMPY_OPERATIONS = Operations(_apply_weight, lambda values: np.maximum(values, 0), _max_pool)


@lru_cache(maxsize=8)
def _read_weights(path: Path, modification_time: int) -> Weights:
    tensors = {name: tensor.astype(np.float32) for name, tensor in load_file(path).items()}
    member_count = max([1, *tensors.get("output.bias", np.zeros(1)).shape[:1]])
    for name, shape in TENSOR_SHAPES.items():
        expected, tensor = (member_count, *shape), tensors.get(name)
        if tensor is None or tensor.shape != expected or not np.isfinite(tensor).all():
            raise InputError(f"{path} is no pose prior: it needs a finite {name} {expected}.")
    return [{name: tensors[name][i] for name in TENSOR_SHAPES} for i in range(member_count)]


def load_weights(path: str | os.PathLike | None = None) -> Weights:
    """Return the ensemble in a file, by default the pretrained one. Recent files are cached."""
    path = Path(path or PRETRAINED_PATH).absolute()
    try:
        return _read_weights(path, path.stat().st_mtime_ns)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"Cannot read the pose prior {path}: {error}") from error


def compute_geodesic_offsets(features: PriorFeatures) -> np.ndarray:
    """Return the offsets (7,R) without residuals.

    Background gets the largest part's offset, so that bones only redistribute the foreground.
    """
    likelihoods = features.context[_GEODESICS]
    return np.vstack([likelihoods.max(axis=0), likelihoods]) * features.gate


def compute_logit_offsets(features: PriorFeatures, weights: Weights) -> np.ndarray:
    """Return the offsets (7,R) of `features`, with the mean residuals of the ensemble `weights`."""
    residuals = [compute_residuals(member, features, _NUMPY_OPERATIONS) for member in weights]
    return compute_geodesic_offsets(features) + np.mean(residuals, axis=0)
