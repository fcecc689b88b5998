"""Small seeded inputs that several tests share."""

import cv2
import numpy as np

from mmbodyparse.fileio import figures


def create_figure(seed=0, scale_factor=1):
    """Return an RGB image of side 96 * `scale_factor`, its Pascal labels and its pose (1,14,3)."""
    rng = np.random.default_rng(seed)
    joints = figures._sample_joints(rng)
    image, labels = (
        cv2.resize(array, None, fx=scale_factor, fy=scale_factor, interpolation=cv2.INTER_NEAREST)
        for array in figures._render_figure(joints, rng)
    )
    return image, labels, np.column_stack([joints * scale_factor, np.ones(14)])[None]


def create_probabilities(labels, class_count=7, sigma=2.0):
    """Return probabilities (C,H,W) with blurred boundaries, like those of a coarse network."""
    masks = [cv2.GaussianBlur((labels == c) * 1.0, (0, 0), sigma) for c in range(class_count)]
    likelihoods = np.exp(5 * np.stack(masks))
    return (likelihoods / likelihoods.sum(axis=0)).astype(np.float32)


def create_noise(seed, height, width, class_count):
    """Return a smooth random image and independent random probabilities (C,H,W)."""
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(0, 256, (5, 5, 3), dtype=np.uint8), (width, height))
    image = cv2.add(image, rng.integers(0, 20, image.shape, dtype=np.uint8))
    probabilities = rng.dirichlet(np.full(class_count, 0.3), (height, width)).transpose(2, 0, 1)
    return image, probabilities.astype(np.float32)
