"""Person boxes from a label map, for parsers that have no detection head."""

import cv2
import numpy as np

from mmbodyparse.graph.bones import BoneTable
from mmbodyparse.structures.geometry import scale_size

_GRID_SIDE = 112  # the label map is reduced to about this many cells a side
# Path costs of one step between adjacent parts, between other parts, and over background.
_ADJACENT_COST, _NONADJACENT_COST, _BACKGROUND_COST = 1.0, 8.0, 10.0
# A head's core is about a third as wide as the head, and a body is about ten heads long.
_MAX_PATH_COST = 60  # in core widths
_MIN_HEAD_RATIO = 0.2  # of the radius of the body's largest head


def _compute_component_maxima(values: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Return, for each cell, the maximum of the nonnegative `values` over its component."""
    maxima = np.zeros(components.max() + 1, values.dtype)
    np.maximum.at(maxima, components.ravel(), values.ravel())
    return maxima[components]


def _label_head_cores(head_mask: np.ndarray, body_mask: np.ndarray) -> np.ndarray:
    """Number the heads from 1. Heads that touch are separated by keeping only their cores.

    A blob that is much smaller than a head of the same body is a mislabeled patch, and is ignored.
    """
    head_mask, body_mask = head_mask.astype(np.uint8), body_mask.astype(np.uint8)
    components = cv2.connectedComponents(head_mask)[1]
    depths = cv2.distanceTransform(head_mask, cv2.DIST_L2, 3)
    head_depths = _compute_component_maxima(depths, components)
    largest_depths = _compute_component_maxima(depths, cv2.connectedComponents(body_mask)[1])
    is_head = head_depths >= _MIN_HEAD_RATIO * largest_depths
    return cv2.connectedComponents(head_mask * (is_head & (depths >= 0.65 * head_depths)))[1]


def _find_nearest_seeds(labels: np.ndarray, seeds: np.ndarray, adjacency: np.ndarray) -> np.ndarray:
    """Return each cell's geodesically nearest seed, or 0 where that seed is too far."""
    # SciPy is slow to import, and a parser with a detection head never gets here.
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    cells = np.arange(labels.size).reshape(labels.shape)
    starts = np.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()])
    ends = np.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()])
    costs = np.where(adjacency, _ADJACENT_COST, _NONADJACENT_COST)
    is_body = adjacency.diagonal()
    costs[~is_body] = costs[:, ~is_body] = _BACKGROUND_COST
    edge_costs = costs[labels.ravel()[starts], labels.ravel()[ends]]
    distances, _, sources = dijkstra(
        csr_array((edge_costs, (starts, ends)), (labels.size, labels.size)),
        directed=False,
        indices=np.flatnonzero(seeds),
        min_only=True,
        return_predecessors=True,
    )
    nearest_seeds = seeds.ravel()[sources]
    max_distances = _MAX_PATH_COST * np.sqrt(np.bincount(seeds.ravel()))
    return (nearest_seeds * (distances <= max_distances[nearest_seeds])).reshape(labels.shape)


def find_region_boxes(labels: np.ndarray, bones: BoneTable) -> np.ndarray:
    """Split the body pixels into one region for each head, and one for each headless component.

    Args:
        labels: (H,W) uint8 class ids.
        bones: The classes that each bone allows. If it allows none, all but class 0 are body.

    Returns:
        (N,4) x0, y0, x1, y1 of the regions, as fractions of W and H.
    """
    scale_factor = min(_GRID_SIDE / np.sqrt(labels.size), 1)
    grid_size = scale_size(labels.shape[::-1], scale_factor)
    labels = cv2.resize(labels, grid_size, interpolation=cv2.INTER_NEAREST_EXACT)
    adjacency = bones.class_adjacency
    body_mask = adjacency.diagonal()[labels] if adjacency.any() else labels > 0
    regions = _label_head_cores(bones.head_classes[labels], body_mask)
    if regions.any():
        regions = _find_nearest_seeds(labels, regions, adjacency) * body_mask
    headless = cv2.connectedComponents((body_mask & (regions == 0)).astype(np.uint8))[1]
    regions = np.where(headless > 0, headless + regions.max(), regions)
    masks = ((regions == region).view(np.uint8) for region in np.unique(regions[regions > 0]))
    boxes = np.reshape([cv2.boundingRect(mask) for mask in masks], (-1, 4))
    boxes[:, 2:] += boxes[:, :2]
    return boxes / np.tile(grid_size, 2)
