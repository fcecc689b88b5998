"""The linear system of equation 10, and its iterative solution (equation 14).

    (1 + pi + lambda_x) U - P^X U - pi P^XY V = lambda_x U~
    (1 + psi + lambda_y) V - P^Y V - psi P^YX U = lambda_y V~

U and V are the likelihoods of the pixels and the superpixels, U~ and V~ their initial values, and
each P is a weight matrix with rows scaled to sum to 1. Dividing each line by its first factor
gives Z = T Z + Gamma Z~ for the stacked Z = (U, V).
"""

from typing import NamedTuple

import numpy as np

from ._jit import compile_kernel
from .edges import NEIGHBOR_COUNT, Edges
from .settings import Settings
from .sparse import SparseMatrix

_MAX_ITERATIONS = 20_000
_MIN_LIKELIHOOD = 1e-12  # keeps products above the denormal numbers, which are slow
_CLASS_BLOCK = 4  # the classes that `_sweep_pixels` accumulates in registers


class LinearSystem(NamedTuple):
    """Z = T Z + Gamma Z~ over A pixels, followed by S superpixels.

    Attributes:
        pixel_columns: (8+L,A) int32, the column indices of each pixel's row of T.
        pixel_values: (8+L,A) float32, the entries at those columns.
        pooling: Sparse (S,A), W^YX.
        pooling_scales: (S,1), the row factors that turn `pooling` into the lower left block of T.
        smoothing: Sparse (S,S), the lower right block of T.
        gamma: The diagonal entries of Gamma for a pixel and for a superpixel.
    """

    pixel_columns: np.ndarray
    pixel_values: np.ndarray
    pooling: SparseMatrix
    pooling_scales: np.ndarray
    smoothing: SparseMatrix
    gamma: tuple[float, float]

    def list_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows, columns and values of the entries of T."""
        offset, pooling, smoothing = self.pixel_columns.shape[1], self.pooling, self.smoothing
        blocks = (
            (np.indices(self.pixel_columns.shape)[1], self.pixel_columns, self.pixel_values),
            (
                pooling.rows + offset,
                pooling.columns,
                pooling.values * self.pooling_scales[pooling.rows, 0],
            ),
            (smoothing.rows + offset, smoothing.columns + offset, smoothing.values),
        )
        rows, columns, values = (np.concatenate(x, axis=None) for x in zip(*blocks, strict=True))
        return rows, columns, values


def build_system(edges: Edges, settings: Settings) -> LinearSystem:
    """Compute T and Gamma (equations 11 to 13) from the edge weights."""
    layer_count, pixel_count = edges.parents.shape
    diagonal_x = 1 + settings.pi + settings.lambda_x
    diagonal_y = 1 + settings.psi + settings.lambda_y
    values = np.empty((NEIGHBOR_COUNT + layer_count, pixel_count), np.float32)
    for weights, total, out in (
        (edges.neighbor_weights, 1 / diagonal_x, values[:NEIGHBOR_COUNT]),
        (edges.parent_weights, settings.pi / diagonal_x, values[NEIGHBOR_COUNT:]),
    ):
        np.multiply(weights, np.float32(total) / weights.sum(axis=0), out=out)
    pooling = SparseMatrix(
        edges.parents.ravel().astype(np.intp),
        np.tile(np.arange(pixel_count), layer_count),
        edges.parent_weights.ravel(),
        len(edges.superpixels),
    )
    return LinearSystem(
        np.concatenate([edges.neighbors, edges.parents + pixel_count]),
        values,
        pooling,
        settings.psi / diagonal_y / (pooling @ np.ones((pixel_count, 1), np.float32)),
        edges.superpixel_weights.normalize_rows(1 / diagonal_y),
        (settings.lambda_x / diagonal_x, settings.lambda_y / diagonal_y),
    )


@compile_kernel
def _sweep_pixels(
    z: np.ndarray, rhs: np.ndarray, columns: np.ndarray, values: np.ndarray, omega: np.float32
) -> np.float32:
    """Update the pixels' rows of `z` by one SOR sweep, and return the largest change."""
    max_change = np.float32(0)
    for row in range(columns.shape[1]):
        for block in range(z.shape[1] // _CLASS_BLOCK):
            k = _CLASS_BLOCK * block
            a, b, c, d = rhs[row, k], rhs[row, k + 1], rhs[row, k + 2], rhs[row, k + 3]
            for entry in range(len(columns)):
                column, value = np.uintp(columns[entry, row]), values[entry, row]
                a += value * z[column, k]
                b += value * z[column, k + 1]
                c += value * z[column, k + 2]
                d += value * z[column, k + 3]
            a, b = omega * (a - z[row, k]), omega * (b - z[row, k + 1])
            c, d = omega * (c - z[row, k + 2]), omega * (d - z[row, k + 3])
            z[row, k] += a
            z[row, k + 1] += b
            z[row, k + 2] += c
            z[row, k + 3] += d
            max_change = max(max_change, max(max(abs(a), abs(b)), max(abs(c), abs(d))))
    return max_change


def _compute_error_bound(
    pixel_residual: float, superpixel_residual: float, settings: Settings
) -> float:
    """Bound the largest error of U and V, given the largest residuals r_U and r_V.

    The rows of every P sum to 1, so the largest errors e_U and e_V satisfy
    (lambda_x + pi) e_U <= r_U + pi e_V and (lambda_y + psi) e_V <= r_V + psi e_U.
    """
    margin_y = settings.lambda_y + settings.psi
    margin_x = settings.lambda_x + settings.pi * settings.lambda_y / margin_y
    pixel_error = (pixel_residual + settings.pi * superpixel_residual / margin_y) / margin_x
    return max(pixel_error, (superpixel_residual + settings.psi * pixel_error) / margin_y)


def solve_system(
    system: LinearSystem,
    initial_u: np.ndarray,
    initial_v: np.ndarray,
    settings: Settings,
    tolerance: float,
) -> np.ndarray:
    """Alternate SOR sweeps over the pixels with Jacobi steps on the superpixels.

    Args:
        system: T and Gamma.
        initial_u: U~ (A,C).
        initial_v: V~ (S,C).
        settings: Those that `system` was built with.
        tolerance: Iteration stops when no entry can be further than this from the exact solution.

    Returns:
        Z (A+S,C) float32.

    Raises:
        ValueError: If `tolerance` is not positive, or too small for float32.
    """
    if not tolerance > 0:
        raise ValueError(f"tolerance must be positive; got {tolerance}.")
    pixel_count, class_count = initial_u.shape
    block_count = -(-class_count // _CLASS_BLOCK)
    z = np.zeros((pixel_count + len(initial_v), block_count * _CLASS_BLOCK), np.float32)
    u, v = z[:pixel_count], z[pixel_count:]
    u.T[:class_count], v[:, :class_count] = initial_u.T, initial_v
    z += _MIN_LIKELIHOOD
    rhs_u, rhs_v = u * np.float32(system.gamma[0]), v * np.float64(system.gamma[1])
    diagonal_x = 1 + settings.pi + settings.lambda_x
    omega = 2 / (1 + (1 - diagonal_x**-2) ** 0.5)  # Young's optimum for the pixel block
    min_error, stalled_iterations = np.inf, 0
    for _ in range(_MAX_ITERATIONS):
        pixel_change = _sweep_pixels(z, rhs_u, *system[:2], np.float32(omega))
        new_v = rhs_v + system.pooling_scales * (system.pooling @ u) + system.smoothing @ v
        superpixel_change, v[:] = np.abs(new_v - v).max(), new_v
        # A residual is what over-relaxation left, plus what changed after the row's update.
        residual = (diagonal_x * (1 - 1 / omega) + 1) * pixel_change
        error = _compute_error_bound(
            residual + settings.pi * superpixel_change, superpixel_change, settings
        )
        if error <= tolerance:
            return z[:, :class_count]
        stalled_iterations = 0 if error < min_error else stalled_iterations + 1
        min_error = min(error, min_error)
        if stalled_iterations == 5:  # Gauss-Seidel always converges and amplifies no rounding error
            omega = 1.0
        if stalled_iterations == 200:
            break
    raise ValueError(f"tolerance={tolerance} is too small for float32; reached {min_error:.1e}.")
