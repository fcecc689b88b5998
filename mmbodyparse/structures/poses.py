"""Validation and scoring of pose arrays (N,K,3): x, y and score of K joints of N people."""

import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.errors import InputError

VISIBLE_JOINT_SCORE = 0.2  # a joint with a lower score is not drawn, and is flagged 0 in pose files


def validate_poses(poses: ArrayLike | None, joint_count: int) -> np.ndarray:
    """Check the shape and values of poses.

    Args:
        poses: (N,K,3), or None or an empty list for no people.
        joint_count: The expected K.

    Returns:
        A float64 copy (N,K,3) with scores clipped to [0, 1].
    """
    try:
        array = np.array([] if poses is None else poses, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"poses must be a numeric array (N,{joint_count},3): {error}") from error
    if array.shape == (0,):
        return np.zeros((0, joint_count, 3))
    if array.ndim != 3 or array.shape[1:] != (joint_count, 3):
        raise InputError(f"poses must have the shape (N,{joint_count},3); got {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError("poses contain NaN or infinity; give a missing joint the score 0.")
    array[..., 2] = array[..., 2].clip(0, 1)
    return array


def compute_person_scores(poses: np.ndarray) -> np.ndarray:
    """Return the mean (N,) of the four highest joint scores, so a cropped person can score high."""
    return np.sort(poses[..., 2], axis=1)[:, -4:].mean(axis=1)
