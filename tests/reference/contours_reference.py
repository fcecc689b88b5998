"""Contour targets, one pixel at a time."""

import numpy as np


def find_contours(labels):
    """Return 1 on contours, 0 elsewhere, and 255 within one pixel of an ignored pixel."""
    height, width = labels.shape
    targets = np.zeros_like(labels)
    for y, x in np.ndindex(height, width):
        neighbors = labels[y, min(x + 1, width - 1)], labels[min(y + 1, height - 1), x]
        targets[y, x] = any(neighbor != labels[y, x] for neighbor in neighbors)
        if 255 in labels[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]:
            targets[y, x] = 255
    return targets
