"""Validation of the graph's input arrays."""

import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.errors import InputError

_SUM_TOLERANCE = 0.02  # accepts a softmax computed in half precision


def validate_image(image: ArrayLike) -> np.ndarray:
    """Return `image` as a contiguous uint8 array (H,W,3), or raise `InputError`."""
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3 or array.size == 0:
        raise InputError(f"image must be RGB uint8 (H,W,3); got {array.dtype} {array.shape}.")
    return np.ascontiguousarray(array)


def convert_to_float32(values: ArrayLike, name: str) -> np.ndarray:
    """Return `values` as a contiguous float32 array, or raise `InputError` that names `name`."""
    try:
        return np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a numeric array: {error}") from error


def normalize_probabilities(
    probabilities: ArrayLike, size: tuple[int, ...] | None = None, name: str = "probabilities"
) -> np.ndarray:
    """Validate class probabilities and remove their rounding errors.

    Args:
        probabilities: (C,H,W), non-negative and summing to 1 over the classes.
        size: The expected (H,W); None accepts any.
        name: The argument's name, for error messages.

    Returns:
        A new float32 array (C,H,W).
    """
    array = convert_to_float32(probabilities, name)
    if array.ndim != 3 or array.size == 0 or array.shape[1:] != (size or array.shape[1:]):
        height, width = size or "HW"
        raise InputError(f"{name} must have the shape (C,{height},{width}); got {array.shape}.")
    with np.errstate(invalid="ignore", over="ignore"):
        sums = array.sum(axis=0)
    min_value, min_sum, max_sum = array.min(), sums.min(), sums.max()
    if not np.isfinite([min_sum, max_sum]).all():
        raise InputError(f"{name} contain NaN or infinity.")
    if min_value < -1e-6 or max(1 - min_sum, max_sum - 1) > _SUM_TOLERANCE:
        raise InputError(
            f"{name} must be non-negative and sum to 1 over the classes; got the minimum "
            f"{min_value:.3g} and sums from {min_sum:.3g} to {max_sum:.3g}. "
            "If these are logits, apply a softmax."
        )
    normalized = array * np.reciprocal(sums, out=sums)
    return normalized if min_value >= 0 else np.maximum(normalized, 0, out=normalized)
