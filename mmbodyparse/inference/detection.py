"""Person boxes, from a parser's detection head or, without one, from its labels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.graph.bones import BoneTable

from .regions import find_region_boxes

_MIN_CANDIDATE_SCORE = 0.3
_NMS_IOU = 0.5
_VOTING_IOU = 0.7
_CROP_MARGIN = 0.08  # fraction of a box's longer side; the pose models are trained with it
_MAX_EXTENSION = 0.25  # fraction of a box's width or height
_EXTENSION_GRID_SIDE = 128
_MIN_BOX_SIDE = 8  # pixels


@dataclass(frozen=True)
class DetectionSettings:
    """Limits on the people that are returned.

    Attributes:
        min_score: People with a lower score are dropped.
        min_size: Boxes are skipped if their longer side is a smaller fraction of the square root
            of the image's area. By default 0.06 for boxes from labels, and no limit for boxes
            from a detection head.
        max_people: The pose model runs on at most this many boxes of an image.
    """

    min_score: float = 0.3
    min_size: float | None = None
    max_people: int = 50

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise InputError(f"min_score must be in [0, 1]; got {self.min_score}.")
        if self.min_size is not None and not self.min_size >= 0:
            raise InputError(f"min_size must be at least 0; got {self.min_size}.")
        if not isinstance(self.max_people, int | np.integer) or self.max_people < 0:
            raise InputError(f"max_people must be an integer >= 0; got {self.max_people!r}.")


class Detections(NamedTuple):
    """The inputs of the pose model for one image.

    Attributes:
        boxes: (N,4) x0, y0, x1, y1 of each person's visible body, in pixels.
        scores: (N,) in [0, 1], or None for boxes that no detection head scored.
        crop_boxes: (N,4) integer boxes with a margin, clipped to the image.
    """

    boxes: np.ndarray
    scores: np.ndarray | None
    crop_boxes: np.ndarray

    @classmethod
    def from_boxes(
        cls, boxes: np.ndarray, scores: np.ndarray | None, image_size: tuple[int, int]
    ) -> Detections:
        """Add the crop boxes to `boxes` (N,4) and `scores` (N,) in an image of size (H,W)."""
        margins = _CROP_MARGIN * _compute_longer_sides(boxes)[:, None] * (-1, -1, 1, 1)
        crop_boxes = (boxes + margins).round().clip(0, np.tile(image_size[::-1], 2))
        return cls(boxes.astype(np.float32), scores, crop_boxes.astype(int))


def _compute_longer_sides(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(axis=1)


def compute_box_iou(box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the IoU (N,) of one box (4,) with `boxes` (N,4), all as x0, y0, x1, y1."""
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    intersections = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    return intersections / (areas - intersections)


def merge_candidates(candidates: np.ndarray, max_count: int) -> np.ndarray:
    """Apply greedy non-maximum suppression with box voting (Gidaris and Komodakis 2015).

    Args:
        candidates: (M,5) x0, y0, x1, y1 and score. Areas and scores must be positive.
        max_count: The largest number of boxes to return.

    Returns:
        (N,5) in descending order of score. Each box is the score-weighted mean of the
        candidates that closely overlap a local maximum, and has the score of that maximum.
    """
    remaining = candidates[np.argsort(-candidates[:, 4], kind="stable")]
    merged: list[np.ndarray] = []
    while len(remaining) and len(merged) < max_count:
        ious = compute_box_iou(remaining[0, :4], remaining[:, :4])
        voters = remaining[ious >= _VOTING_IOU]
        merged.append(np.append(voters[:, 4] @ voters[:, :4] / voters[:, 4].sum(), remaining[0, 4]))
        remaining = remaining[ious < _NMS_IOU]
    return np.reshape(merged, (-1, 5))


def extend_boxes(boxes: np.ndarray, labels: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Extend each box over the nearby body pixels that no box covers, such as cut-off feet.

    Args:
        boxes: (N,4) x0, y0, x1, y1 in pixels, with positive areas.
        labels: (h,w) class ids, in cells that tile the image. Class 0 is background.
        image_size: (H,W).

    Returns:
        (N,4). A pixel extends only its nearest box.
    """
    if len(boxes) == 0:
        return boxes
    stride = max(round(np.sqrt(labels.size) / _EXTENSION_GRID_SIDE), 1)
    cells = stride * np.argwhere(labels[::stride, ::stride]) + 0.5
    points = (cells * image_size / labels.shape)[:, ::-1]
    starts, stops = boxes[:, None, :2], boxes[:, None, 2:]
    distances = (np.maximum(starts - points, points - stops) / (stops - starts)).max(axis=2)
    is_near = distances.min(axis=0) < _MAX_EXTENSION
    nearest, extended = distances.argmin(axis=0)[is_near], boxes.copy()
    np.minimum.at(extended[:, :2], nearest, points[is_near])
    np.maximum.at(extended[:, 2:], nearest, points[is_near])
    return extended


def _filter_by_size(candidates: np.ndarray, min_side: float) -> np.ndarray:
    sides = candidates[:, 2:4] - candidates[:, :2]
    return candidates[(sides.max(axis=1) >= max(min_side, _MIN_BOX_SIDE)) & (sides.min(axis=1) > 1)]


def detect_people(
    labels: np.ndarray,
    image_size: tuple[int, int],
    bones: BoneTable,
    candidates: np.ndarray | None = None,
    settings: DetectionSettings | None = None,
) -> Detections:
    """Find the boxes on which the pose model should run.

    Args:
        labels: (h,w) uint8 class ids, in cells that tile the image. Class 0 is background.
        image_size: (H,W).
        bones: The classes that each bone allows.
        candidates: (M,5) x0, y0, x1, y1 in pixels and a score, from the parser's detection
            head. If None, the boxes are derived from `labels`, and have no scores.
        settings: `min_size` and `max_people` apply here.

    Returns:
        The detections, in descending order of score or, from labels, of size.
    """
    settings = settings or DetectionSettings()
    mean_side, limits = np.sqrt(np.prod(image_size)), np.tile(image_size[::-1], 2)
    if candidates is None:
        boxes = find_region_boxes(labels, bones) * limits
        boxes = boxes[np.argsort(-_compute_longer_sides(boxes), kind="stable")]
        min_size = 0.06 if settings.min_size is None else settings.min_size
        boxes = _filter_by_size(boxes, min_size * mean_side)[: settings.max_people]
        return Detections.from_boxes(boxes, None, image_size)
    selected = candidates[candidates[:, 4] >= _MIN_CANDIDATE_SCORE].astype(np.float64)
    selected[:, :4] = selected[:, :4].clip(0, limits)
    selected = _filter_by_size(selected, (settings.min_size or 0) * mean_side)
    selected = merge_candidates(selected, settings.max_people)
    boxes = extend_boxes(selected[:, :4], labels, image_size)
    return Detections.from_boxes(boxes, selected[:, 4], image_size)
