"""Equation 16: the most probable class of each pixel."""

import numpy as np

from ._jit import compile_kernel


def _compute_argmax(probabilities: np.ndarray) -> np.ndarray:
    """Return `probabilities.argmax(axis=0)` as uint8, without NumPy's slow transposition."""
    labels = np.zeros(probabilities.shape[1:], np.uint8)
    maximum, is_greater = probabilities[0].copy(), np.empty(labels.shape, bool)
    for class_id, plane in enumerate(probabilities[1:], 1):
        np.greater(plane, maximum, out=is_greater)
        np.maximum(labels, is_greater.view(np.uint8) * np.uint8(class_id), out=labels)
        np.maximum(maximum, plane, out=maximum)
    return labels


def _locate_samples(source_length: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each output position's two source indices (length,2), and the second's weight."""
    positions = ((np.arange(length) + 0.5) * (source_length / length) - 0.5).clip(0)
    indices = (positions.astype(np.intp)[:, None] + (0, 1)).clip(max=source_length - 1)
    return indices.astype(np.uintp), (positions % 1).astype(np.float32)


@compile_kernel
def _resize_labels(
    probabilities: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    columns: np.ndarray,
    column_weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """A class that is the most probable at four neighbors is so between them too."""
    for y in range(len(rows)):
        top, bottom = rows[y, 0], rows[y, 1]
        for x in range(len(columns)):
            left, right = columns[x, 0], columns[x, 1]
            label = out[y, x] = labels[top, left]
            if label == labels[top, right] == labels[bottom, left] == labels[bottom, right]:
                continue
            maximum = np.float32(-np.inf)
            for index in range(len(probabilities)):
                upper, lower = probabilities[index, top, left], probabilities[index, bottom, left]
                upper += (probabilities[index, top, right] - upper) * column_weights[x]
                lower += (probabilities[index, bottom, right] - lower) * column_weights[x]
                value = upper + (lower - upper) * row_weights[y]
                if value > maximum:
                    maximum, out[y, x] = value, index


def compute_label_map(probabilities: np.ndarray, size: tuple[int, int] | None = None) -> np.ndarray:
    """Compute the argmax over classes, after an optional bilinear resize.

    The resized probabilities are never stored.

    Args:
        probabilities: (C,h,w) float32 or float64, with at most 256 classes.
        size: The output's (H,W); by default (h,w).

    Returns:
        Class ids (H,W) uint8. A tie goes to the lower id.
    """
    labels = _compute_argmax(probabilities)
    if size is None or tuple(size) == labels.shape:
        return labels
    resized = np.empty(size, np.uint8)
    rows, columns = map(_locate_samples, labels.shape, size, strict=True)
    _resize_labels(probabilities, labels, *rows, *columns, resized)
    return resized
