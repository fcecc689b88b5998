"""Nested layers of SLIC superpixels (section 2.2).

The finest layer clusters pixels, and each coarser layer clusters the finest superpixels, so one
label map describes all layers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ._jit import compile_kernel
from .slic import LAB_SCALES, SeedGrid, cluster_pixels, cluster_points
from .sparse import SparseMatrix

BIN_COUNT = 32  # of each color channel's histogram
BIN_WIDTH = 256 // BIN_COUNT


@dataclass(frozen=True)
class Superpixels:
    """M superpixels in L layers. The first F form the finest layer.

    Attributes:
        labels: (H,W) int32, each pixel's finest superpixel.
        ancestors: (L,F) the superpixel of each layer that contains each finest superpixel.
        pooling: Sparse (M,F), the fraction of a superpixel's area in each finest superpixel.
        spacing: (M,) the seed spacing of each superpixel's layer, in pixels.
        areas: (F,) pixel counts.
        centers: (F,2) float32 mean x and y.
        colors: (F,3) float32 mean Lab color; a and b have the offset 128.
        histograms: (F,3,BIN_COUNT) float32 pixel counts by color channel.
        adjacency: Sparse (F,F), sorted by row, with an entry for each two adjacent superpixels:
            the distance between their `colors`.
    """

    labels: np.ndarray
    ancestors: np.ndarray
    pooling: SparseMatrix
    spacing: np.ndarray
    areas: np.ndarray
    centers: np.ndarray
    colors: np.ndarray
    histograms: np.ndarray
    adjacency: SparseMatrix

    def compute_layer(self, index: int) -> np.ndarray:
        """Return (H,W), each pixel's superpixel in layer `index`; 0 is the finest."""
        return self.ancestors[index][self.labels]

    def compute_means(self, maps: np.ndarray) -> np.ndarray:
        """Average float32 maps (C,H,W) over each finest superpixel, giving float32 (F,C)."""
        sums = np.zeros((len(self.areas), len(maps)))
        _sum_by_label(maps.reshape(len(maps), -1), self.labels.ravel(), sums)
        return (sums / self.areas[:, None]).astype(np.float32)


@compile_kernel
def _sum_by_label(maps: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Sum each run of equal labels in a register, four channels at a time."""
    last = len(maps) - 1
    for channel in range(0, len(maps), 4):
        second, third = np.uintp(min(channel + 1, last)), np.uintp(min(channel + 2, last))
        fourth = np.uintp(min(channel + 3, last))
        for pixel in range(len(labels)):
            label = np.uintp(labels[pixel])
            a = sums[label, np.uintp(channel)] + maps[np.uintp(channel), pixel]
            b = sums[label, second] + maps[second, pixel]
            c = sums[label, third] + maps[third, pixel]
            d = sums[label, fourth] + maps[fourth, pixel]
            sums[label, np.uintp(channel)], sums[label, second] = a, b
            sums[label, third], sums[label, fourth] = c, d


@compile_kernel
def _accumulate_statistics(
    lab: np.ndarray,
    labels: np.ndarray,
    slots: np.ndarray,
    sums: np.ndarray,
    histograms: np.ndarray,
    is_adjacent: np.ndarray,
) -> None:
    """Fill each label's sums of (x, y, L, a, b), color histograms and adjacency flags.

    `slots` maps the difference of two labels, offset to its center, to a column of `is_adjacent`.
    """
    height, width = labels.shape
    for y in range(height):
        next_y = np.uintp(min(y + 1, height - 1))
        for x in range(width):
            label = np.uintp(labels[y, x])
            sums[label, 0] += x
            sums[label, 1] += y
            for channel in range(3):
                value = lab[channel, y, x]
                sums[label, 2 + channel] += value
                histograms[label, channel, np.uintp(value // BIN_WIDTH)] += 1
            offset = len(slots) // 2 - labels[y, x]
            right, below = labels[y, np.uintp(min(x + 1, width - 1))], labels[next_y, x]
            is_adjacent[label, slots[np.uintp(right + offset)]] = True
            is_adjacent[label, slots[np.uintp(below + offset)]] = True


def _measure_segments(
    lab: np.ndarray, labels: np.ndarray, grid: SeedGrid
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each seed's sums (n,5) and histograms, and the adjacent seeds (2,E) in both orders."""
    seed_count, steps = grid.shape[0] * grid.shape[1], np.arange(-2, 3)
    # A pixel joins one of the four seeds around it, so adjacent seeds are within a 5x5 window.
    differences = np.array(sorted({*(steps[:, None] * grid.shape[1] + steps).flat}))
    slots = differences.searchsorted(np.arange(differences[0], differences[-1] + 1))
    sums = np.zeros((seed_count, 5), np.int64)
    histograms = np.zeros((seed_count, 3, BIN_COUNT), np.int32)
    is_adjacent = np.zeros((seed_count, len(differences)), bool)
    _accumulate_statistics(lab, labels, slots.astype(np.uint8), sums, histograms, is_adjacent)
    is_adjacent[:, len(differences) // 2] = False
    seeds, slots = np.divmod(np.flatnonzero(is_adjacent), len(differences))
    is_adjacent[seeds + differences[slots], -1 - slots] = True
    seeds, slots = np.divmod(np.flatnonzero(is_adjacent), len(differences))
    return sums, histograms, np.stack([seeds, seeds + differences[slots]])


def find_superpixels(lab: np.ndarray, counts: Sequence[int], compactness: float) -> Superpixels:
    """Segment an image into nested superpixels.

    Args:
        lab: (3,H,W) uint8 colors in OpenCV's 8-bit Lab.
        counts: The approximate superpixel count of each layer, finest first.
        compactness: SLIC's weight of spatial distance relative to color distance.
    """
    size = lab.shape[1], lab.shape[2]
    grid = SeedGrid.from_count(size, counts[0], compactness)
    labels = cluster_pixels(lab, grid)
    sums, histograms, edges = _measure_segments(lab, labels, grid)
    areas = histograms[:, 0].sum(axis=1)
    if not areas.all():
        is_used = areas > 0
        new_labels = np.cumsum(is_used, dtype=np.int32) - 1
        labels, edges = new_labels.take(labels), new_labels[edges].astype(np.intp)
        sums, histograms, areas = sums[is_used], histograms[is_used], areas[is_used]
    points = np.ascontiguousarray((sums * [1, 1, *LAB_SCALES]).T / areas, np.float32)

    layers, spacing = [np.arange(len(areas))], [np.full(len(areas), grid.spacing)]
    for count in counts[1:]:
        grid = SeedGrid.from_count(size, count, compactness)
        seeds = cluster_points(points, areas.astype(np.float32), grid)
        ranks = np.cumsum(np.bincount(seeds) > 0)
        layers.append(ranks[seeds] - 1 + sum(map(len, spacing)))
        spacing.append(np.full(ranks[-1], grid.spacing))
    ancestors = np.stack(layers)
    members = np.tile(layers[0], len(layers))
    pooling = SparseMatrix(ancestors.ravel(), members, areas[members], sum(map(len, spacing)))
    differences = points[2:].take(edges[0], axis=1) - points[2:].take(edges[1], axis=1)
    distances = np.sqrt((differences**2).sum(axis=0))
    return Superpixels(
        labels=labels,
        ancestors=ancestors,
        pooling=pooling.normalize_rows(),
        spacing=np.concatenate(spacing),
        areas=areas,
        centers=points[:2].T.copy(),
        colors=points[2:].T.copy(),
        histograms=histograms.astype(np.float32),
        adjacency=SparseMatrix(edges[0], edges[1], distances, len(areas)),
    )
