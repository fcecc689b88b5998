"""Fusion of the parser's probabilities with the pose model's part maps, before the graph."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import PASCAL
from mmbodyparse.structures.geometry import scale_size

from .bones import SKIRT_ID, Bones, BoneTable
from .pose_prior import AGREEMENT_THRESHOLDS
from .settings import Settings
from .validation import convert_to_float32, normalize_probabilities

CELL_COUNT = 8_000  # of the grid on which the fusion factors are computed
_RAMP_WIDTH = 0.05  # a map's weight rises from 0 to 1 over this fraction of its box's longer side
_SMOOTHING = 0.01  # added to both probabilities, which bounds their ratio


class PartMaps(NamedTuple):
    """A pose model's part probabilities in N boxes.

    Attributes:
        boxes: (N,4) x0, y0, x1, y1. The whole image is (0, 0, W, H).
        probabilities: (N,7,h,w) of Pascal's classes, in cells that tile each box.
    """

    boxes: np.ndarray
    probabilities: np.ndarray


def _validate_part_maps(part_maps: PartMaps) -> PartMaps:
    if not isinstance(part_maps, tuple | list) or len(part_maps) != 2:
        raise InputError(
            f"part_maps must be PartMaps(boxes, probabilities); got {type(part_maps)}."
        )
    boxes, maps = (convert_to_float32(values, "part_maps") for values in part_maps)
    if maps.ndim != 4 or maps.shape[1] != len(PASCAL) or 0 in maps.shape[2:]:
        raise InputError(f"part maps must have the shape (N,7,h,w); got {maps.shape}.")
    if boxes.shape != (len(maps), 4):
        raise InputError(f"{len(maps)} part maps need boxes ({len(maps)},4); got {boxes.shape}.")
    if not np.isfinite(boxes).all() or (boxes[:, 2:] <= boxes[:, :2]).any():
        raise InputError("The boxes of part maps must be finite, with x0 < x1 and y0 < y1.")
    for person_maps in maps:
        normalize_probabilities(person_maps, name="part maps")
    return PartMaps(boxes, maps.clip(0))


def _find_cells(start: float, end: float, length: int, count: int) -> tuple[slice, np.ndarray]:
    """Along one axis, return the cells in a box and their distances to its borders.

    A border at or beyond the image's border is infinitely distant.
    """
    centers = (np.arange(count, dtype=np.float32) + 0.5) * (length / count)
    cells = slice(*np.searchsorted(centers, (start, end)))
    start, end = start if start > 0 else -np.inf, end if end < length else np.inf
    return cells, np.minimum(centers[cells] - start, end - centers[cells])


def _warp_to_grid(
    box: np.ndarray, maps: np.ndarray, size: tuple[int, ...], grid_shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray] | None:
    """Return the grid cells in `box`, `maps` at those cells, and the cells' weights."""
    rows, row_distances = _find_cells(box[1], box[3], size[0], grid_shape[0])
    columns, column_distances = _find_cells(box[0], box[2], size[1], grid_shape[1])
    if not (len(row_distances) and len(column_distances)):
        return None
    box_size, cell_size = box[2:] - box[:2], np.divide(size, grid_shape)[::-1]
    scale_factors = maps.shape[:0:-1] / box_size
    origin = (np.add((columns.start, rows.start), 0.5) * cell_size - box[:2]) * scale_factors - 0.5
    matrix = np.column_stack([np.diag(cell_size * scale_factors), origin])
    warped = np.empty((len(maps), len(row_distances), len(column_distances)), np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for plane, out in zip(maps, warped, strict=True):
        cv2.warpAffine(plane, matrix, out.shape[::-1], out, flags, cv2.BORDER_REPLICATE)
    distances = np.minimum.outer(row_distances, column_distances)
    return (rows, columns), warped, (distances / (_RAMP_WIDTH * box_size.max())).clip(0, 1)


def _merge_part_maps(
    part_maps: PartMaps, parser_parts: np.ndarray, size: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Average the people's maps, each weighted by its agreement with the parser.

    Args:
        part_maps: The validated maps, with P parts.
        parser_parts: (P,h,w) the parser's probability of the classes that each part allows.
        size: The image's (H,W), which the (h,w) grid tiles.

    Returns:
        The mean maps (P,h,w), and each cell's largest weight (h,w).
    """
    sums = np.zeros_like(parser_parts)
    total_weights, max_weights = np.zeros((2, *sums.shape[1:]), np.float32)
    for box, person_maps in zip(*part_maps, strict=True):
        if (warped := _warp_to_grid(box, person_maps, size, sums.shape[1:])) is None:
            continue
        cells, parts, weights = warped
        overlap = np.einsum("kyx,kyx->", parts[1:], parser_parts[1:, *cells])
        weights *= np.interp(overlap / (parts[1:].sum() + 1e-9), AGREEMENT_THRESHOLDS, (0, 1))
        sums[:, *cells] += np.multiply(parts, weights, out=parts)
        total_weights[cells] += weights
        np.maximum(max_weights[cells], weights, out=max_weights[cells])
    sums *= 1 / (total_weights + 1e-9)
    return sums, max_weights


def _sum_selected(masks: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Return `masks @ planes` for a Boolean matrix with few true entries."""
    sums = np.zeros((len(masks), *planes.shape[1:]), np.float32)
    for row, column in np.argwhere(masks):
        sums[row] += planes[column]
    return sums


def fuse_in_place(
    probabilities: np.ndarray, part_maps: PartMaps, table: BoneTable, weight: float
) -> None:
    """Apply `fuse_part_maps` to normalized float32 `probabilities` (C,H,W)."""
    part_maps = _validate_part_maps(part_maps)
    if weight == 0 or len(part_maps.boxes) == 0:
        return
    size = probabilities.shape[1:]
    grid_shape = scale_size(size, min((CELL_COUNT / probabilities[0].size) ** 0.5, 1))
    parser = np.empty((len(probabilities), *grid_shape), np.float32)
    for plane, out in zip(probabilities, parser, strict=True):
        cv2.resize(plane, grid_shape[::-1], out)
    part_classes = table.part_classes.copy()
    parser_parts = _sum_selected(part_classes[: len(PASCAL)], parser)
    maps, map_weights = _merge_part_maps(part_maps, parser_parts, size)
    # The maps have no skirt, so they take its probability from the parser.
    skirt = parser[part_classes[SKIRT_ID] & (part_classes.sum(axis=0) == 1)].sum(axis=0)
    maps = np.concatenate([maps * (1 - skirt).clip(0), skirt[None]])
    part_classes[~part_classes.any(axis=1)] = part_classes[0]  # a part without classes
    # The maps cannot separate classes that share a part, so those are compared as a group.
    factors = _sum_selected(part_classes.T, maps) + _SMOOTHING
    factors /= _sum_selected(part_classes.T @ part_classes, parser) + _SMOOTHING
    np.log(factors, out=factors)
    factors *= weight * map_weights
    buffer, sums = np.empty(size, np.float32), np.zeros(size, np.float32)
    for plane, class_factors in zip(probabilities, np.exp(factors, out=factors), strict=True):
        plane *= cv2.resize(class_factors, size[::-1], buffer)
        sums += plane
    probabilities *= np.reciprocal(sums, out=sums)


def fuse_part_maps(
    probabilities: ArrayLike,
    part_maps: PartMaps,
    *,
    bones: Bones = "pascal",
    weight: float = Settings.part_weight,
) -> np.ndarray:
    """Take the weighted geometric mean of a parser's probabilities and part maps.

    A map's weight falls to 0 at the borders of its box, and is 0 if the map as a whole disagrees
    with the parser. A part for which the parser has no class counts as background.

    Args:
        probabilities: (C,H,W), summing to 1 over the classes.
        part_maps: The pose model's part probabilities.
        bones: As for `refine`.
        weight: The maps' exponent, from 0 to 1. The parser's is 1 - `weight`.

    Returns:
        Fused probabilities (C,H,W) float32.
    """
    fused = normalize_probabilities(probabilities)
    table = BoneTable.from_spec(bones, len(fused))
    fuse_in_place(fused, part_maps, table, Settings(part_weight=weight).part_weight)
    return fused
