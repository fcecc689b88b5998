"""Which person each body pixel belongs to, and on which side of that person it lies.

A person's ownership map holds logits of "if this pixel is body, it is this person's", in cells
that tile a box. The pose model predicts it, or it is derived from the skeleton.
"""

import cv2
import numpy as np

from mmbodyparse.graph.bones import BONES, BoneTable, compute_bone_segments

OUTSIDE_LOGIT = -8.0  # of every pixel outside a person's box
_MIN_OWNER_LOGIT = -3.0  # a pixel with no higher logit belongs to nobody
_EXTRAPOLATION_FRACTION = 0.25  # of a predicted map's side

# For maps from skeletons. Distances are in bone radii.
_SKELETON_MAP_SIDE = 96
_MAX_BONE_DISTANCE = 8.0
_WRONG_PART_PENALTY = 2.0  # added where a bone does not allow the pixel's class
_MIN_BONE_SCORE = 0.05
_SIDE_SCORE_WEIGHT = 3.0  # radii added for a bone of score 0, when choosing between sides


def resample_map(
    values: np.ndarray,
    box: np.ndarray,
    target_box: np.ndarray,
    target_shape: tuple[int, ...],
    fill_value: float = OUTSIDE_LOGIT,
) -> np.ndarray:
    """Interpolate a map bilinearly at the cell centers of another box.

    Args:
        values: (h,w) float32, in cells that tile `box`.
        box: (4,) x0, y0, x1, y1.
        target_box: (4,) in the same coordinates.
        target_shape: The rows and columns of the cells that tile `target_box`.
        fill_value: The value of cells whose center is outside `box`.

    Returns:
        A float32 array of `target_shape`.
    """
    output = np.full(target_shape, fill_value, np.float32)
    step = (target_box[2:] - target_box[:2]) / target_shape[::-1]
    corners = np.ceil((box.reshape(2, 2) - target_box[:2]) / step - 0.5)
    start, stop = corners.clip(0, target_shape[::-1]).astype(int)
    if (start < stop).all():
        scale = values.shape[::-1] / (box[2:] - box[:2])
        offset = (target_box[:2] + (start + 0.5) * step - box[:2]) * scale - 0.5
        output[start[1] : stop[1], start[0] : stop[0]] = cv2.warpAffine(
            values,
            np.column_stack([np.diag(step * scale), offset]),
            (stop - start).tolist(),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
    return output


def extrapolate_ownership(logits: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Continue predicted maps beyond their boxes, so that a small box does not cut a person off.

    The added logits are at most 0 and fall with the distance, so they lose to any other person's
    positive logit.

    Args:
        logits: (N,h,w) float32.
        boxes: (N,4) x0, y0, x1, y1 that they tile.

    Returns:
        The larger maps, and the boxes that those tile.
    """
    shape = np.array(logits.shape[1:])
    rows, columns = margins = np.ceil(_EXTRAPOLATION_FRACTION * shape).astype(int)
    padding = (rows, rows), (columns, columns)
    ramp = np.pad(np.zeros(shape, np.float32), padding, "linear_ramp", end_values=_MIN_OWNER_LOGIT)
    padded = np.pad(logits.clip(max=0), ((0, 0), *padding), "edge") + ramp
    padded[:, rows:-rows, columns:-columns] = logits
    offsets = (boxes[:, 2:] - boxes[:, :2]) * (margins / shape)[::-1]
    return padded, boxes + np.hstack([-offsets, offsets])


def compute_owner_map(
    ownership_logits: np.ndarray, boxes: np.ndarray, image_size: tuple[int, ...]
) -> np.ndarray:
    """Take the argmax of the ownership maps over people.

    Args:
        ownership_logits: (N,h,w) float32.
        boxes: (N,4) x0, y0, x1, y1 that the maps tile, in pixels.
        image_size: (H,W).

    Returns:
        (H,W) uint16: 1 + the index of the owner, or 0. Background pixels are not excluded.
    """
    owners = np.zeros(image_size, np.uint16)
    best_logits = np.full(image_size, _MIN_OWNER_LOGIT, np.float32)
    windows = np.ceil(boxes - 0.5).clip(0, np.tile(image_size[::-1], 2)).astype(int)
    for index, (x0, y0, x1, y1) in enumerate(windows):
        if x0 < x1 and y0 < y1:
            best = best_logits[y0:y1, x0:x1]
            logits = resample_map(ownership_logits[index], boxes[index], windows[index], best.shape)
            np.copyto(owners[y0:y1, x0:x1], index + 1, where=logits > best)
            np.maximum(best, logits, out=best)
    return owners


def _compute_bone_costs(
    x: np.ndarray, y: np.ndarray, pose: np.ndarray, score_weight: float = 1
) -> np.ndarray:
    """Return (B,P): each point's distance from each bone in radii, plus a low-score penalty."""
    lines, scores, radii = (
        array[0].astype(np.float32) for array in compute_bone_segments(pose[None])[:3]
    )
    x0, y0, x1, y1 = lines.reshape(-1, 4).T[..., None]
    x, y, dx, dy = x.astype(np.float32) - x0, y.astype(np.float32) - y0, x1 - x0, y1 - y0
    fractions = ((x * dx + y * dy) / (dx**2 + dy**2 + 1e-6)).clip(0, 1)
    distances = np.sqrt((x - fractions * dx) ** 2 + (y - fractions * dy) ** 2)
    penalties = np.where(scores > _MIN_BONE_SCORE, score_weight * (1 - scores), _MAX_BONE_DISTANCE)
    return distances / radii[:, None] + penalties[:, None]


def compute_skeleton_ownership(
    poses: np.ndarray, labels: np.ndarray, image_size: tuple[int, int], bones: BoneTable
) -> tuple[np.ndarray, np.ndarray]:
    """Derive ownership maps from the distance to the nearest bone that allows a pixel's class.

    Args:
        poses: (N,14,3) in pixels.
        labels: (h,w) uint8 class ids, in cells that tile the image.
        image_size: (H,W).
        bones: The classes that each bone allows.

    Returns:
        The ownership logits (N,96,96), and the boxes (N,4) that they tile.
    """
    penalties = _WRONG_PART_PENALTY * ~bones.allowed_classes
    lines, scores, radii = compute_bone_segments(poses)[:3]
    limits, side = np.array(image_size[::-1]), _SKELETON_MAP_SIDE
    logits, boxes = np.empty((len(poses), side, side), np.float32), np.empty((len(poses), 4))
    for index, pose in enumerate(poses):
        is_used = scores[index] >= min(_MIN_BONE_SCORE, scores[index].max())
        ends, reach = lines[index, is_used], _MAX_BONE_DISTANCE * radii[index, is_used, None, None]
        start = (ends - reach).min(axis=(0, 1)).clip(0, limits - 1)
        stop = (ends + reach).max(axis=(0, 1)).clip(start + 1, limits)
        centers = start + (np.arange(side)[:, None] + 0.5) / side * (stop - start)
        columns, rows = (centers * labels.shape[::-1] / limits).astype(int).T
        x, y = (grid.ravel() for grid in np.meshgrid(*(centers - 0.5).T))
        costs = _compute_bone_costs(x, y, pose) + penalties[:, labels[rows][:, columns].ravel()]
        relative_costs = costs.min(axis=0).reshape(side, side) / _MAX_BONE_DISTANCE
        logits[index] = _MIN_OWNER_LOGIT * (2 * relative_costs - 1)
        boxes[index] = *start, *stop
    return logits, boxes


def find_side_bones(side: str) -> np.ndarray:
    """Return (B,) bool: which of `BONES` are on a limb of `side`, "left" or "right"."""
    return np.array([bone.part.startswith(f"{side}_") for bone in BONES])


def find_nearest_bones(
    x: np.ndarray, y: np.ndarray, labels: np.ndarray, pose: np.ndarray, bones: BoneTable
) -> np.ndarray:
    """Find the nearest bone of one person that allows each pixel's class.

    Args:
        x: (P,) the pixels' columns.
        y: (P,) their rows.
        labels: (P,) their class ids, each of which some bone must allow.
        pose: (14,3) in pixels.
        bones: The classes that each bone allows.

    Returns:
        (P,) indices into `BONES`.
    """
    allowed, nearest = bones.allowed_classes, np.empty(len(x), np.intp)
    for start in range(0, len(x), 8192):  # bounds the memory, and stays in the CPU cache
        chunk = slice(start, start + 8192)
        costs = _compute_bone_costs(x[chunk], y[chunk], pose, _SIDE_SCORE_WEIGHT)
        nearest[chunk] = np.where(allowed[:, labels[chunk]], costs, np.inf).argmin(axis=0)
    return nearest
