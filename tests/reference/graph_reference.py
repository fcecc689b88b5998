"""A slow reference implementation of the graph, on scikit-image and SciPy."""

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import bicgstab
from skimage.segmentation import slic


def compute_slic_layers(image, counts):
    """Return one label map for each count, with labels that continue across the layers."""
    layers, first_label = [], 0
    for count in counts:
        layers.append(slic(image, count, start_label=0) + first_label)
        first_label = layers[-1].max() + 1
    return layers


def find_adjacent_pairs(labels, offsets):
    """Return (n,2) the labels of every two pixels that are one of `offsets` (dy, dx) apart."""
    (height, width), pairs = labels.shape, []
    for dy, dx in offsets:
        first = labels[: height - dy, max(-dx, 0) : width - max(dx, 0)]
        second = labels[dy:, max(dx, 0) : width - max(-dx, 0)]
        pairs.append(np.stack([first.ravel(), second.ravel()], axis=1))
    return np.concatenate(pairs)


def create_symmetric_matrix(pairs, values, count):
    upper = sparse.csr_array((values, pairs.T), shape=(count, count))
    return upper + upper.T


def normalize_rows(weights):
    return sparse.diags_array(1 / np.maximum(weights.sum(axis=1), 1e-300)) @ weights


class ReferenceGraph:
    """The edge weights of section 2.3, among the pixels of `mask` and their superpixels."""

    def __init__(self, image, layers, spacing, mask=None):
        lab_bytes = cv2.cvtColor(image, cv2.COLOR_RGB2Lab).reshape(-1, 3)
        lab = lab_bytes * [100 / 255, 1, 1]
        self.layers, pixel_count, count = layers, len(lab), max(x.max() for x in layers) + 1
        is_pixel_node = np.ones(pixel_count, bool) if mask is None else mask.ravel()
        is_superpixel_node = np.isin(range(count), [x.ravel()[is_pixel_node] for x in layers])
        self.is_node = np.append(is_pixel_node, is_superpixel_node)

        grid = np.arange(pixel_count).reshape(image.shape[:2])
        pairs = find_adjacent_pairs(grid, [(0, 1), (1, -1), (1, 0), (1, 1)])
        squared = ((lab[pairs[:, 0]] - lab[pairs[:, 1]]) ** 2).sum(axis=1)
        distances = squared / (2 * squared.mean()) if squared.any() else squared
        is_edge = is_pixel_node[pairs].all(axis=1)
        pairs, distances = pairs[is_edge], distances[is_edge]
        self.w_xx = create_symmetric_matrix(pairs, np.exp(-distances.clip(max=30)), pixel_count)
        missing_neighbors = 8 - np.bincount(pairs.ravel(), minlength=pixel_count)
        self.w_xx += sparse.diags_array(missing_neighbors * np.exp(-30))

        positions = np.indices(grid.shape)[::-1].reshape(2, -1).T
        self.centers, self.colors = np.zeros((count, 2)), np.zeros((count, 3))
        histograms, entries = np.zeros((count, 3, 32)), []
        for layer in layers:
            for m, (pixels,) in ndimage.value_indices(layer.ravel()).items():
                self.centers[m], self.colors[m] = positions[pixels].mean(0), lab[pixels].mean(0)
                likelihood = np.ones(len(pixels))
                for channel, bins in enumerate(lab_bytes[pixels].T // 8):
                    histograms[m, channel] = np.bincount(bins, minlength=32)
                    density = ndimage.gaussian_filter1d(
                        histograms[m, channel], 1, mode="constant", radius=3
                    )
                    likelihood *= density[bins] / density.max()
                weights = np.exp(-(1 - likelihood)) * is_pixel_node[pixels]
                entries.append((weights, pixels, np.full(len(pixels), m)))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        self.w_xy = sparse.csr_array((values, (rows, columns)), shape=(pixel_count, count))

        pairs = np.concatenate([find_adjacent_pairs(x, [(0, 1), (1, 0)]) for x in layers])
        pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & is_superpixel_node[pairs].all(axis=1)]
        self.pairs = np.unique(np.sort(pairs), axis=0)
        g, h = (histograms / histograms.sum(axis=(1, 2), keepdims=True))[self.pairs.T]
        chi_squared = ((g - h) ** 2 / np.maximum(g + h, 1e-30)).sum(axis=(1, 2)) / 2
        distances = np.linalg.norm(np.subtract(*self.centers[self.pairs.T]), axis=1)
        distances = distances / np.broadcast_to(spacing, count)[self.pairs[:, 0]]
        self.w_yy = create_symmetric_matrix(self.pairs, np.exp(-chi_squared * distances), count)
        self.w_yy += np.exp(-30) * sparse.eye_array(count)

    def compute_bone_likelihoods(self, line, radius, beta):
        """Return (M,) the geodesic likelihoods of one bone, by Dijkstra's algorithm."""
        points = np.linspace(*line, 48).round().astype(int)
        points = points[((points >= 0) & (points < self.layers[0].shape[::-1])).all(axis=1)]
        sources = np.unique([layer[points[:, 1], points[:, 0]] for layer in self.layers])
        direction = line[1] - line[0]
        positions = ((self.centers - line[0]) @ direction / (direction @ direction)).clip(0, 1)
        squared = ((self.centers - line[0] - positions[:, None] * direction) ** 2).sum(axis=1)
        lengths = np.linalg.norm(np.subtract(*self.colors[self.pairs.T]), axis=1) + 1e-12
        graph = create_symmetric_matrix(self.pairs, lengths, len(squared))
        geodesics = dijkstra(graph, indices=sources, min_only=True)
        exponents = beta * geodesics**2 + squared / (2 * radius**2)
        return np.where(exponents > 6, 0, np.exp(-exponents))

    def build_system(self, initial, settings):
        """Return the matrix and right-hand side of equations 10 to 13 for Z~ = `initial`."""
        pi, psi, lambda_x, lambda_y = (
            getattr(settings, name) for name in ("pi", "psi", "lambda_x", "lambda_y")
        )
        p_x, p_y = normalize_rows(self.w_xx), normalize_rows(self.w_yy)
        p_xy, p_yx = normalize_rows(self.w_xy), normalize_rows(self.w_xy.T)
        transition = sparse.block_array(
            [[p_x / (1 + pi), pi * p_xy / (1 + pi)], [psi * p_yx / (1 + psi), p_y / (1 + psi)]]
        )
        fidelities = lambda_x / (1 + pi + lambda_x), lambda_y / (1 + psi + lambda_y)
        gamma = sparse.diags_array(
            np.where(self.is_node, np.repeat(fidelities, self.w_xy.shape), 1)
        )
        identity = sparse.eye_array(gamma.shape[0])
        return (identity - (identity - gamma) @ transition).tocsr(), gamma @ initial

    def refine_probabilities(self, probabilities, settings):
        """Refine without poses, by BiCGSTAB."""
        pixels = probabilities.reshape(len(probabilities), -1).T
        means = normalize_rows((self.w_xy.T > 0) * 1.0) @ pixels
        matrix, rhs = self.build_system(np.concatenate([pixels, means]), settings)
        z = np.stack([bicgstab(matrix, column, rtol=1e-3)[0] for column in rhs.T])
        return z[:, : len(pixels)].reshape(probabilities.shape)
