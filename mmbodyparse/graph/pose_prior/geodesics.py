"""The geodesic likelihood of each finest superpixel under each bone (section 2.2)."""

import numpy as np

from mmbodyparse.graph._jit import compile_kernel
from mmbodyparse.graph.bones import BoneSegments, sample_lines
from mmbodyparse.graph.superpixels import Superpixels

MAX_EXPONENT = 6.0  # a likelihood below exp(-6) is set to 0


@compile_kernel
def _propagate_likelihood(
    row_starts: np.ndarray,
    neighbors: np.ndarray,
    edge_lengths: np.ndarray,
    centers: np.ndarray,
    queue: np.ndarray,
    queue_length: int,
    is_queued: np.ndarray,
    distances: np.ndarray,
    parameters: tuple,
    likelihoods: np.ndarray,
) -> None:
    """Raise `likelihoods` to one bone's, by Bellman-Ford from the nodes in the ring `queue`.

    A node whose exponent exceeds `MAX_EXPONENT` is not expanded, which keeps the search local.
    """
    x0, y0, x1, y1, radius, score, beta = parameters
    dx, dy, head = x1 - x0, y1 - y0, 0
    while queue_length > 0:
        node = queue[head]
        head, queue_length, is_queued[node] = (head + 1) % len(queue), queue_length - 1, False
        x, y = centers[node, 0] - x0, centers[node, 1] - y0
        position = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0.0), 1.0)
        x, y, distance = (x - position * dx) / radius, (y - position * dy) / radius, distances[node]
        exponent = beta * distance * distance + (x * x + y * y) / 2
        if exponent > MAX_EXPONENT:
            continue
        likelihoods[node] = max(likelihoods[node], score * np.exp(-exponent))
        for edge in range(row_starts[node], row_starts[node + 1]):
            neighbor = neighbors[edge]
            if distance + edge_lengths[edge] < distances[neighbor]:
                distances[neighbor] = distance + edge_lengths[edge]
                if not is_queued[neighbor]:
                    queue[(head + queue_length) % len(queue)] = neighbor
                    queue_length, is_queued[neighbor] = queue_length + 1, True


def compute_bone_likelihoods(
    superpixels: Superpixels, segments: BoneSegments, beta: float
) -> np.ndarray:
    """Compute score * exp(-beta g² - d² / (2 radius²)), maximized over the people.

    g is the geodesic distance, the least sum of color distances along a path from a superpixel
    under the bone. d is the distance from the bone in the image.

    Args:
        superpixels: The image's superpixels.
        segments: The people's bones.
        beta: The decay rate with the squared geodesic distance.

    Returns:
        (B,F) likelihoods from 0 to 1.
    """
    edge_rows, neighbors, edge_lengths, count = superpixels.adjacency
    graph = edge_rows.searchsorted(np.arange(count + 1)), neighbors, edge_lengths
    rows, columns, is_inside = sample_lines(segments.lines, 48, superpixels.labels.shape)
    labels = superpixels.labels[rows, columns]
    likelihoods = np.zeros((segments.scores.shape[1], count))
    queue, is_queued = np.empty(count, np.intp), np.zeros(count, bool)
    for person, bone in np.argwhere(segments.scores > 0).tolist():
        is_queued[labels[person, bone, is_inside[person, bone]]] = True
        sources = np.flatnonzero(is_queued)
        distances = np.full(count, np.inf)
        queue[: len(sources)], distances[sources] = sources, 0
        radius, score = segments.radii[person, bone], segments.scores[person, bone]
        parameters = tuple(map(float, (*segments.lines[person, bone].flat, radius, score, beta)))
        state = queue, len(sources), is_queued, distances
        _propagate_likelihood(*graph, superpixels.centers, *state, parameters, likelihoods[bone])
    return likelihoods
