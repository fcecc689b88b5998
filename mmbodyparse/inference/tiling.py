"""Splits panoramas and high-resolution images into overlapping tiles, and merges the outputs."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from .interfaces import Segmentation

_MAX_ASPECT_RATIO = 3.5
_BORDER_MARGIN = 0.02  # of a tile's side: a box that ends this close to its border is truncated
_TRUNCATED_SCORE_FACTOR = 0.5


class Tile(NamedTuple):
    """A region of an image, and the factor to scale it by; None for the model's own input size."""

    x0: int
    y0: int
    x1: int
    y1: int
    scale_factor: float | None = None


def _split_axis(length: int, tile_length: int, min_overlap: float) -> list[tuple[int, int]]:
    """Return evenly spaced intervals that overlap by `min_overlap` of `tile_length` or more."""
    tile_length = min(tile_length, length)
    step_count = int(np.ceil((length - tile_length) / (tile_length * (1 - min_overlap)) - 1e-9))
    starts = np.linspace(0, length - tile_length, step_count + 1).round().astype(int).tolist()
    return [(start, start + tile_length) for start in starts]


def _split_image(
    size: tuple[int, int], tile_side: int, min_overlap: float, scale_factor: float | None
) -> list[Tile]:
    rows, columns = (_split_axis(length, tile_side, min_overlap) for length in size)
    return [
        Tile(x0, y0, x1, y1, scale_factor)
        for (y0, y1), (x0, x1) in itertools.product(rows, columns)
    ]


def plan_default_tiles(size: tuple[int, int]) -> list[Tile]:
    """Return the whole image of `size` (H,W) or, for a panorama, tiles along its longer side.

    A transformer misses whole people if its position embedding is stretched to a panorama.
    """
    short, long = sorted(size)
    length = long if long <= _MAX_ASPECT_RATIO * short else max(3 * short // 2, long // 12, 2)
    return _split_image(size, length, 1 / 3, None)


def plan_tiles(size: tuple[int, int], resolution: int, input_area: int) -> list[Tile]:
    """Return the tiles that parse an image at `resolution`.

    Args:
        size: (H,W) of the image.
        resolution: The length in pixels to which its longer side is scaled.
        input_area: The number of pixels in the model's own input.

    Returns:
        The default tiles, scaled to `resolution` if they then fit into `input_area`. Otherwise
        the default tiles at the model's own input size, then tiles of about `input_area`.
    """
    scale_factor, tiles = resolution / max(size), plan_default_tiles(size)
    max_area = input_area / scale_factor**2
    if tiles[0].x1 * tiles[0].y1 <= 1.3 * max_area:  # training covers this much enlargement
        return [tile._replace(scale_factor=scale_factor) for tile in tiles]
    side = max(round(max_area**0.5), 2)
    return tiles + _split_image(size, side, 1 / 4, scale_factor)


def _compute_ramp(length: int) -> np.ndarray:
    return np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)).astype(np.float32)


def _move_candidates(
    candidates: np.ndarray, tile: Tile, input_size: tuple[int, ...], size: tuple[int, int]
) -> np.ndarray:
    """Convert to image coordinates, and lower the scores of boxes that the tile truncates."""
    origin, extent = np.array(tile[:2]), np.subtract(tile[2:4], tile[:2])
    fractions = candidates[:, :4] / np.tile(input_size[::-1], 2)
    at_border = np.hstack([fractions[:, :2], 1 - fractions[:, 2:]]) < _BORDER_MARGIN
    is_truncated = (at_border & np.not_equal(tile[:4], (0, 0, *size[::-1]))).any(axis=1)
    scores = candidates[:, 4] * np.where(is_truncated, _TRUNCATED_SCORE_FACTOR, 1)
    boxes = fractions * np.tile(extent, 2) + np.tile(origin, 2)
    return np.column_stack([boxes, scores]).astype(np.float32)


def merge_tiles(
    size: tuple[int, int], outputs: Iterable[tuple[Tile, Segmentation]]
) -> Segmentation:
    """Blend the tiles' probabilities with weights that fall toward their borders.

    Args:
        size: (H,W) of the image.
        outputs: The tiles of `plan_tiles` in order, each with its segmentation at any size.

    Returns:
        The segmentation of the image, with the person candidates of all tiles.
    """
    views, candidates = [], []
    for _, view_outputs in itertools.groupby(outputs, lambda output: output[0].scale_factor):
        total = None
        for tile, (probabilities, tile_candidates) in view_outputs:
            if total is None:
                total = np.zeros((len(probabilities), *size), np.float32)
            width, height = tile.x1 - tile.x0, tile.y1 - tile.y0
            weights = np.outer(_compute_ramp(height), _compute_ramp(width))
            region = total[:, tile.y0 : tile.y1, tile.x0 : tile.x1]
            for plane, tile_plane in zip(region, probabilities, strict=True):
                plane += weights * cv2.resize(tile_plane, (width, height))
            if tile_candidates is not None:
                input_size = probabilities.shape[1:]
                candidates.append(_move_candidates(tile_candidates, tile, input_size, size))
        assert total is not None
        total /= total.sum(axis=0)
        views.append(total)
    merged = views[-1]
    if len(views) > 1:
        # The default view has the context of people who are larger than a tile. Where it finds
        # background, it may have missed a small person, so it gets no weight there.
        context_weights = 1 - views[0][0]
        merged += context_weights * views[0]
        merged /= 1 + context_weights
    return Segmentation(merged, np.concatenate(candidates) if candidates else None)
