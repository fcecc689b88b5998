"""SLIC (Achanta et al. 2012), in which each point chooses among the four seeds around it."""

from typing import NamedTuple

import numpy as np

from ._jit import compile_kernel

LAB_SCALES = np.array([100 / 255, 1, 1], np.float32)  # from OpenCV's 8-bit Lab to Lab units
_LIGHTNESS_SCALE = LAB_SCALES[0]
_ITERATIONS = 3
_SAMPLES_PER_SIDE = 4


class SeedGrid(NamedTuple):
    """A regular grid of seeds, numbered in row-major order.

    Attributes:
        size: The image's (H,W).
        shape: The seed rows and columns.
        spacing: The larger side of a grid cell, in pixels.
        spatial_weight: The weight of squared spatial distance, relative to color distance.
    """

    size: tuple[int, int]
    shape: tuple[int, int]
    spacing: float
    spatial_weight: np.float32

    @classmethod
    def from_count(cls, size: tuple[int, int], count: int, compactness: float) -> SeedGrid:
        """Create a grid of about `count` seeds that are at least two pixels apart."""
        spacing = max((size[0] * size[1] / count) ** 0.5, 2.0)
        rows, columns = (min(max(round(side / spacing), 1), count) for side in size)
        spacing = max(size[0] / rows, size[1] / columns)
        return cls(
            size, (int(rows), int(columns)), spacing, np.float32((compactness / spacing) ** 2)
        )

    def locate_seeds(self, positions: np.ndarray, axis: int) -> np.ndarray:
        """Return seed rows (`axis` 0) or columns (1) as (3,n): nearest, previous and next."""
        cells = (positions.astype(np.float64) + 0.5) * self.shape[axis] / self.size[axis]
        indices = np.stack([cells, cells - 0.5, cells + 0.5]).astype(np.int32)
        return np.minimum(indices, self.shape[axis] - 1) * (1 if axis else self.shape[1])


@compile_kernel
def _update_centers(
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    sums: np.ndarray,
    centers: np.ndarray,
) -> None:
    for point in range(len(labels)):
        seed, weight = np.uintp(labels[point]), weights[point]
        sums[seed, 5] += weight
        for feature in range(5):
            sums[seed, feature] += weight * points[feature, point]
    for index in range(len(sums)):
        if sums[index, 5] > 0:
            for feature in range(5):
                centers[index, feature] = sums[index, feature] / sums[index, 5]


@compile_kernel
def _assign_lattice(
    lab: np.ndarray,
    ys: np.ndarray,
    xs: np.ndarray,
    seed_rows: np.ndarray,
    seed_columns: np.ndarray,
    centers: np.ndarray,
    spatial_weight: np.float32,
    candidates: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Label a lattice of pixels `lab` (3,h,w) with their nearest centers.

    `candidates` (4,6,w) is scratch memory. It holds the features and the id of each column's four
    centers, which change only between grid rows, so that the loop over a row is vectorized.
    """
    for row in range(len(ys)):
        top, bottom = seed_rows[1, row], seed_rows[2, row]
        if row == 0 or top != seed_rows[1, row - 1] or bottom != seed_rows[2, row - 1]:
            for corner in range(4):
                first_seed = top if corner < 2 else bottom
                for column in range(len(xs)):
                    seed = np.uintp(first_seed + seed_columns[1 + corner % 2, column])
                    for feature in range(5):
                        candidates[corner, feature, column] = centers[seed, feature]
                    candidates[corner, 5, column] = seed
        y = ys[row]
        for column in range(len(xs)):
            min_distance, label = np.float32(np.inf), np.float32(0)
            for corner in range(4):
                dx = candidates[corner, 0, column] - xs[column]
                dy = candidates[corner, 1, column] - y
                dl = candidates[corner, 2, column] - lab[0, row, column] * _LIGHTNESS_SCALE
                da = candidates[corner, 3, column] - np.float32(lab[1, row, column])
                db = candidates[corner, 4, column] - np.float32(lab[2, row, column])
                distance = dl * dl + da * da + db * db + spatial_weight * (dx * dx + dy * dy)
                candidate = candidates[corner, 5, column]
                label = candidate if distance < min_distance else label
                min_distance = distance if distance < min_distance else min_distance
            labels[row, column] = np.int32(label)


@compile_kernel
def _assign_points(
    points: np.ndarray,
    seed_rows: np.ndarray,
    seed_columns: np.ndarray,
    centers: np.ndarray,
    spatial_weight: np.float32,
    labels: np.ndarray,
) -> None:
    for point in range(len(labels)):
        min_distance, label = np.float32(np.inf), 0
        for corner in range(4):
            seed = seed_rows[1 + corner // 2, point] + seed_columns[1 + corner % 2, point]
            distance = np.float32(0)
            for feature in range(5):
                difference = centers[np.uintp(seed), feature] - points[feature, point]
                weight = spatial_weight if feature < 2 else np.float32(1)
                distance += weight * difference * difference
            label = seed if distance < min_distance else label
            min_distance = distance if distance < min_distance else min_distance
        labels[point] = label


def _create_centers(grid: SeedGrid) -> np.ndarray:
    """Return centers (seeds,5) that attract no point until they are updated."""
    return np.full((grid.shape[0] * grid.shape[1], 5), 1e9, np.float32)


def cluster_points(points: np.ndarray, weights: np.ndarray, grid: SeedGrid) -> np.ndarray:
    """Cluster weighted points by k-means, initialized from the grid's cells.

    Args:
        points: (5,n) float32 x, y, L, a, b.
        weights: (n,) float32.
        grid: The seeds.

    Returns:
        (n,) int32, each point's seed.
    """
    seed_rows, seed_columns = grid.locate_seeds(points[1], 0), grid.locate_seeds(points[0], 1)
    labels, centers = seed_rows[0] + seed_columns[0], _create_centers(grid)
    for _ in range(_ITERATIONS):
        _update_centers(points, weights, labels, np.zeros((len(centers), 6)), centers)
        _assign_points(points, seed_rows, seed_columns, centers, grid.spatial_weight, labels)
    return labels


def cluster_pixels(lab: np.ndarray, grid: SeedGrid) -> np.ndarray:
    """Run k-means on a lattice of sampled pixels, then assign every pixel to a center.

    Args:
        lab: (3,H,W) uint8 Lab colors.
        grid: The seeds.

    Returns:
        (H,W) int32, each pixel's seed.
    """
    centers = _create_centers(grid)

    def assign_pixels(colors: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        labels = np.empty(colors.shape[1:], np.int32)
        coordinates = ys.astype(np.float32), xs.astype(np.float32)
        seeds = grid.locate_seeds(ys, 0), grid.locate_seeds(xs, 1)
        scratch = np.empty((4, 6, len(xs)), np.float32)
        _assign_lattice(colors, *coordinates, *seeds, centers, grid.spatial_weight, scratch, labels)
        return labels

    counts = np.minimum(np.multiply(grid.shape, _SAMPLES_PER_SIDE), grid.size)
    ys, xs = (
        ((np.arange(count) + 0.5) * side / count).astype(np.intp)
        for side, count in zip(grid.size, counts, strict=True)
    )
    samples = lab.take(ys, axis=1).take(xs, axis=2)
    points = np.empty((5, len(ys), len(xs)), np.float32)
    points[0], points[1], points[2:] = xs, ys[:, None], samples * LAB_SCALES[:, None, None]
    labels = grid.locate_seeds(ys, 0)[0, :, None] + grid.locate_seeds(xs, 1)[0]
    weights = np.ones(labels.size, np.float32)
    for iteration in range(_ITERATIONS):
        if iteration:
            labels = assign_pixels(samples, ys, xs)
        sums = np.zeros((len(centers), 6))
        _update_centers(points.reshape(5, -1), weights, labels.ravel(), sums, centers)
    return assign_pixels(lab, *map(np.arange, grid.size))
