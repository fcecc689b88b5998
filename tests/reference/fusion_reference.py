"""A slow reference implementation of part map fusion, for Pascal's classes and `skirt`."""

import itertools
from collections import defaultdict

import numpy as np
from scipy import ndimage


def resize_planes(planes, shape):
    factors = np.divide(shape, planes.shape[1:])
    return np.stack(
        [ndimage.zoom(p, factors, order=1, mode="nearest", grid_mode=True) for p in planes]
    )


def sample_box(box, maps, size, grid_shape):
    """Return {cell: (the maps' probabilities, the border weight)} for the cells in `box`."""
    (x0, y0, x1, y1), (height, width) = box, size
    weights, positions = {}, []
    for cell in itertools.product(*map(range, grid_shape)):
        y, x = (cell[0] + 0.5) * height / grid_shape[0], (cell[1] + 0.5) * width / grid_shape[1]
        borders = [(x - x0, x0 > 0), (y - y0, y0 > 0), (x1 - x, x1 < width), (y1 - y, y1 < height)]
        distance = min([offset for offset, is_inside in borders if is_inside], default=np.inf)
        if distance > 0:
            weights[cell] = min(distance / (0.05 * max(x1 - x0, y1 - y0)), 1)
            positions.append([(y - y0) / (y1 - y0), (x - x0) / (x1 - x0)])
    coordinates = (np.array(positions) * maps.shape[1:] - 0.5).T
    parts = np.array(
        [ndimage.map_coordinates(m, coordinates, order=1, mode="nearest") for m in maps]
    )
    return dict(zip(weights, zip(parts.T, weights.values(), strict=True), strict=True))


def fuse_part_maps(probabilities, part_maps, weight, grid_shape):
    size, parser = probabilities.shape[1:], resize_planes(probabilities, grid_shape)
    samples_by_cell = defaultdict(list)
    for box, maps in zip(*part_maps, strict=True):
        samples = sample_box(box, maps, size, grid_shape)
        overlap = sum(parts[1:] @ parser[1:7, *cell] for cell, (parts, _) in samples.items())
        agreement = overlap / sum(parts[1:].sum() for parts, _ in samples.values())
        confidence = min((agreement - 0.2) / 0.25, 1)
        for cell, (parts, border_weight) in samples.items() if confidence > 0 else ():
            samples_by_cell[cell].append((parts, border_weight * confidence))
    factors = np.ones(parser.shape)
    for cell, samples in samples_by_cell.items():
        parts, weights = zip(*samples, strict=True)
        mean = np.average(parts, axis=0, weights=weights)
        skirt = parser[7:, *cell]
        mean = np.append(mean * (1 - skirt.sum()), skirt)
        factors[:, *cell] = ((mean + 0.01) / (parser[:, *cell] + 0.01)) ** (weight * max(weights))
    fused = probabilities * resize_planes(factors, size)
    return fused / fused.sum(axis=0)
