"""Label maps of several stick figures, with the true owner and side of every pixel."""

from types import SimpleNamespace

import cv2
import numpy as np

from mmbodyparse.apis.result import ParseResult
from mmbodyparse.graph import BoneTable
from mmbodyparse.structures.classes import BODY_PARTS, make_palette

BONES = BoneTable.from_names(BODY_PARTS)
# In LSP order, facing the camera in a cell of 96 x 96 pixels.
_JOINTS = np.array([
    [36, 88], [39, 70], [42, 52], [54, 52], [57, 70], [60, 88], [18, 46], [27, 36], [39, 26],
    [57, 26], [69, 36], [78, 46], [48, 21], [48, 7],
])  # fmt: skip
# Start joint, end joint, class id, thickness, side (1 is left, 2 is right).
_STROKES = [
    (8, 2, 2, 8, 0), (9, 3, 2, 8, 0), (8, 3, 2, 10, 0), (9, 2, 2, 10, 0), (8, 9, 2, 8, 0),
    (2, 1, 5, 7, 2), (3, 4, 5, 7, 1), (1, 0, 6, 6, 2), (4, 5, 6, 6, 1),
    (8, 7, 3, 5, 2), (9, 10, 3, 5, 1), (7, 6, 4, 5, 2), (10, 11, 4, 5, 1), (12, 13, 1, 10, 0),
]  # fmt: skip


def make_crowd(offsets, scales=None, size=(200, 300)):
    """Draw a figure at each (x, y) of `offsets`. Later figures occlude earlier ones."""
    labels, person_ids, sides = np.zeros((3, *size), np.uint8)
    poses, boxes = [], []
    for index, offset in enumerate(offsets):
        scale = scales[index] if scales else 1
        joints = _JOINTS * scale + offset
        for start, end, class_id, thickness, side in _STROKES:
            for canvas, value in ((labels, class_id), (person_ids, index + 1), (sides, side)):
                ends = joints[[start, end]].round().astype(int).tolist()
                cv2.line(canvas, *ends, value, round(thickness * scale))
        x, y, width, height = cv2.boundingRect((person_ids == index + 1).view(np.uint8))
        boxes.append([x, y, x + width, y + height])
        poses.append(np.column_stack([joints, np.ones(14)]))
    return SimpleNamespace(
        labels=labels,
        person_ids=person_ids,
        sides=sides,
        poses=np.reshape(poses, (-1, 14, 3)),
        boxes=np.reshape(boxes, (-1, 4)).astype(float),
    )


def make_ownership_logits(crowd, indices, crop_boxes, side=96):
    """Return the maps of an ideal pose model, which are positive on the background too."""
    logits = np.empty((len(indices), side, side), np.float32)
    for row, (index, (x0, y0, x1, y1)) in enumerate(zip(indices, crop_boxes, strict=True)):
        is_owned = np.isin(crowd.person_ids[y0:y1, x0:x1], (0, index + 1))
        logits[row] = cv2.resize(np.where(is_owned, 6.0, -6.0), (side, side))
    return logits


def make_result(labels, people, size=None, classes=BODY_PARTS):
    probabilities = np.eye(len(classes), dtype=np.float32)[:, labels].copy()
    palette, bones = make_palette(len(classes)), BoneTable.from_names(classes)
    return ParseResult(probabilities, people, size or labels.shape, classes, palette, bones)
