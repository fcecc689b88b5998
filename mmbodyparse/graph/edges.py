"""The graph's nodes and its three kinds of edge weight (section 2.3)."""

from typing import NamedTuple

import cv2
import numpy as np

from ._jit import compile_kernel
from .slic import LAB_SCALES
from .sparse import SparseMatrix
from .superpixels import BIN_COUNT, BIN_WIDTH, Superpixels

NEIGHBOR_COUNT = 8
_MIN_EXPONENT = -30.0  # bounds the weights from below, so that no degree is zero
_LIGHTNESS_SCALE = LAB_SCALES[0]


class Edges(NamedTuple):
    """The graph over A pixels and S superpixels.

    Attributes:
        pixels: (A,) the pixel nodes, as ascending indices into the flattened image.
        superpixels: (S,) the superpixel nodes, as ascending indices among the M.
        neighbors: (8,A) int32, each pixel's neighbors among the A. A neighbor that is not a node
            is replaced by the pixel itself, with the minimum weight.
        neighbor_weights: (8,A) float32 w^XX.
        parents: (L,A) int32, each pixel's superpixels among the S.
        parent_weights: (L,A) float32 w^XY.
        superpixel_weights: Sparse (S,S) w^YY, with a self-loop of the minimum weight.
    """

    pixels: np.ndarray
    superpixels: np.ndarray
    neighbors: np.ndarray
    neighbor_weights: np.ndarray
    parents: np.ndarray
    parent_weights: np.ndarray
    superpixel_weights: SparseMatrix


@compile_kernel
def _measure_neighbors(
    colors: np.ndarray,
    positions: np.ndarray,
    nodes: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Fill `neighbors` and their squared color `distances`.

    `nodes` is the padded, flattened image of node indices, in which `positions` locates each node.
    """
    for direction in range(len(offsets)):
        for node in range(len(positions)):
            neighbor = nodes[np.uintp(positions[node] + offsets[direction])]
            other = np.uintp(node if neighbor < 0 else neighbor)
            dl = (colors[0, node] - colors[0, other]) * _LIGHTNESS_SCALE
            da, db = colors[1, node] - colors[1, other], colors[2, node] - colors[2, other]
            distance = dl * dl + da * da + db * db
            neighbors[direction, node] = other
            distances[direction, node] = np.float32(np.inf) if neighbor < 0 else distance


def _compute_mean_distance(lab: np.ndarray) -> float:
    """Return the mean squared color distance of neighbors over the whole image, or 1 if it is 0."""
    total, count = 0.0, 0
    for first, second in (
        (lab[:, :, :-1], lab[:, :, 1:]),
        (lab[:, :-1], lab[:, 1:]),
        (lab[:, :-1, :-1], lab[:, 1:, 1:]),
        (lab[:, :-1, 1:], lab[:, 1:, :-1]),
    ):
        if first.size:
            sums = [cv2.norm(*planes, cv2.NORM_L2SQR) for planes in zip(first, second, strict=True)]
            total, count = total + float(np.dot(sums, LAB_SCALES**2)), count + first[0].size
    return total / count if total else 1.0


def _compute_pixel_weights(
    colors: np.ndarray, is_node: np.ndarray, mean_distance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the neighbors (8,A) and w^XX = exp(-d / (2 mean d)) of squared color distances d."""
    padded_mask = np.pad(is_node, 1)
    positions = np.flatnonzero(padded_mask)
    nodes = np.full(padded_mask.size, -1, np.int32)
    nodes[positions] = np.arange(len(positions))
    steps = np.arange(-1, 2)
    offsets = np.delete((steps[:, None] * padded_mask.shape[1] + steps).ravel(), 4)
    neighbors = np.empty((NEIGHBOR_COUNT, len(positions)), np.int32)
    weights = np.empty(neighbors.shape, np.float32)
    _measure_neighbors(colors.astype(np.float32), positions, nodes, offsets, neighbors, weights)
    weights *= -0.5 / mean_distance
    return neighbors, cv2.exp(np.maximum(weights, _MIN_EXPONENT, out=weights), weights)


@compile_kernel
def _look_up_densities(
    colors: np.ndarray, parents: np.ndarray, densities: np.ndarray, out: np.ndarray
) -> None:
    for layer in range(len(parents)):
        for node in range(parents.shape[1]):
            parent, product = np.uintp(parents[layer, node]), np.float32(1)
            for channel in range(3):
                product *= densities[parent, channel, np.uintp(colors[channel, node] // BIN_WIDTH)]
            out[layer, node] = product - np.float32(1)


def _compute_parent_weights(
    colors: np.ndarray, parents: np.ndarray, histograms: np.ndarray
) -> np.ndarray:
    """Return w^XY = exp(Pr(x|y) - 1) as (L,A).

    Pr(x|y) is the product of one binned Gaussian density estimate for each color channel. Each
    is scaled to a maximum of 1, since the paper's formula needs a value in [0, 1].
    """
    # With the bins along the first axis, the blur and the maximum are vectorized.
    bins = np.ascontiguousarray(histograms.reshape(-1, BIN_COUNT).T)
    densities = cv2.GaussianBlur(bins, (1, 7), 0, sigmaY=1, borderType=cv2.BORDER_CONSTANT)
    densities = np.ascontiguousarray((densities / densities.max(axis=0)).T)
    weights = np.empty(parents.shape, np.float32)
    _look_up_densities(colors, parents, densities.reshape(-1, 3, BIN_COUNT), weights)
    return cv2.exp(weights, weights)


@compile_kernel
def _compute_chi_squared(
    histograms: np.ndarray, first: np.ndarray, second: np.ndarray, out: np.ndarray
) -> None:
    for edge in range(len(out)):
        m, n, total = np.uintp(first[edge]), np.uintp(second[edge]), np.float32(0)
        for index in range(histograms.shape[1]):
            g, h = histograms[m, index], histograms[n, index]
            total += (g - h) * (g - h) / (g + h + np.float32(1e-12))
        out[edge] = total / 2


def _compute_superpixel_weights(
    pairs: np.ndarray, histograms: np.ndarray, centers: np.ndarray, spacing: np.ndarray
) -> SparseMatrix:
    """Return w^YY = exp(-chi² d) of adjacent `pairs` (2,E), with distances d in seed spacings."""
    count = len(histograms)
    keys = np.sort((pairs[0] * count + pairs[1])[pairs[0] < pairs[1]])
    first, second = np.divmod(keys[np.diff(keys, prepend=-1) > 0], count)
    chi_squared = np.empty(len(first))
    _compute_chi_squared(histograms, first, second, chi_squared)
    distances = np.hypot(*(centers[first] - centers[second]).T) / spacing[first]
    exponents = np.maximum(-chi_squared * distances, _MIN_EXPONENT)
    return SparseMatrix(
        np.concatenate([first, second, np.arange(count)]),
        np.concatenate([second, first, np.arange(count)]),
        np.exp(np.concatenate([exponents, exponents, np.full(count, _MIN_EXPONENT)])),
        count,
    )


def build_edges(lab: np.ndarray, superpixels: Superpixels, is_selected: np.ndarray) -> Edges:
    """Build the graph over some finest superpixels, their pixels and their ancestors.

    Args:
        lab: (3,H,W) uint8 colors in OpenCV's 8-bit Lab.
        superpixels: The superpixels of `lab`.
        is_selected: (F,) bool, true for at least one finest superpixel.
    """
    is_pixel_node = is_selected.take(superpixels.labels)
    pixels = np.flatnonzero(is_pixel_node)
    colors = lab.reshape(3, -1).take(pixels, axis=1)

    is_node = np.zeros(len(superpixels.spacing), bool)
    is_node[superpixels.ancestors[:, is_selected]] = True
    ancestors = np.where(is_node, np.cumsum(is_node) - 1, -1)[superpixels.ancestors]
    parents = ancestors.astype(np.int32).take(superpixels.labels.take(pixels), axis=1)
    pooling = superpixels.pooling.select_submatrix(is_node)
    # Histograms of pixel counts, divided by 3 times the area, sum to 1 over the channels.
    scaled = pooling._replace(values=pooling.values / (3 * superpixels.areas[pooling.columns]))
    histograms = (scaled @ superpixels.histograms.reshape(-1, 3 * BIN_COUNT)).astype(np.float32)
    pairs = np.stack([ancestors.take(ends, axis=1).ravel() for ends in superpixels.adjacency[:2]])
    return Edges(
        pixels,
        np.flatnonzero(is_node),
        *_compute_pixel_weights(colors, is_pixel_node, _compute_mean_distance(lab)),
        parents,
        _compute_parent_weights(colors, parents, histograms),
        _compute_superpixel_weights(
            pairs.compress(pairs[0] >= 0, axis=1),
            histograms,
            pooling @ superpixels.centers,
            superpixels.spacing[is_node],
        ),
    )
