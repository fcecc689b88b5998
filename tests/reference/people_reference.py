"""Person detection and ownership as plain loops."""

import numpy as np
from scipy.ndimage import map_coordinates


def compute_iou(first, second):
    width = max(min(first[2], second[2]) - max(first[0], second[0]), 0)
    height = max(min(first[3], second[3]) - max(first[1], second[1]), 0)
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return width * height / (areas - width * height)


def merge_candidates(candidates, nms_iou, voting_iou):
    remaining, merged = sorted(candidates.tolist(), key=lambda row: -row[4]), []
    while remaining:
        best = remaining[0]
        voters = np.array([row for row in remaining if compute_iou(best, row) >= voting_iou])
        merged.append([*np.average(voters[:, :4], axis=0, weights=voters[:, 4]), best[4]])
        remaining = [row for row in remaining if compute_iou(best, row) < nms_iou]
    return np.array(merged)


def compute_owner_map(logits, boxes, size, min_logit):
    owners = np.zeros(size, int)
    for y, x in np.ndindex(size):
        best = min_logit
        for index, (values, (x0, y0, x1, y1)) in enumerate(zip(logits, boxes, strict=True)):
            if x0 <= x + 0.5 < x1 and y0 <= y + 0.5 < y1:
                row = (y + 0.5 - y0) / (y1 - y0) * values.shape[0] - 0.5
                column = (x + 0.5 - x0) / (x1 - x0) * values.shape[1] - 0.5
                value = map_coordinates(values, [[row], [column]], order=1, mode="nearest")[0]
                if value > best:
                    best, owners[y, x] = value, index + 1
    return owners


def extend_boxes(boxes, labels, image_size, max_extension):
    extended = boxes.copy()
    for row, column in zip(*labels.nonzero(), strict=True):
        x = (column + 0.5) * image_size[1] / labels.shape[1]
        y = (row + 0.5) * image_size[0] / labels.shape[0]
        distances = [
            max(max(x0 - x, x - x1) / (x1 - x0), max(y0 - y, y - y1) / (y1 - y0))
            for x0, y0, x1, y1 in boxes
        ]
        if 0 < min(distances) < max_extension:
            box = extended[np.argmin(distances)]
            box[:] = min(box[0], x), min(box[1], y), max(box[2], x), max(box[3], y)
    return extended
