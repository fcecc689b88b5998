"""The joint orders of the supported datasets, LSP's metadata, and conversion to LSP's joints."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.errors import InputError

from .names import expand_sides, find_flip_indices, normalize_name
from .poses import validate_poses

# Joint names in channel order, spelled as in MMPose's dataset metainfo.
LSP_JOINTS = (
    "right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle",
    "right_wrist", "right_elbow", "right_shoulder", "left_shoulder", "left_elbow", "left_wrist",
    "neck", "head_top",
)  # fmt: skip
LIMB_JOINTS = expand_sides("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
FACE_JOINTS = ("nose", *expand_sides("eye", "ear"))
COCO_JOINTS = (*FACE_JOINTS, *LIMB_JOINTS)
MPII_JOINTS = (*LSP_JOINTS[:6], "pelvis", "thorax", "upper_neck", "head_top", *LSP_JOINTS[6:12])
AIC_JOINTS = (
    "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow", "left_wrist",
    "right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle",
    "head_top", "neck",
)  # fmt: skip
CROWDPOSE_JOINTS = (*LIMB_JOINTS, "top_head", "neck")
SKELETONS = {
    "lsp": LSP_JOINTS,
    "coco": COCO_JOINTS,
    "mpii": MPII_JOINTS,
    "aic": AIC_JOINTS,
    "crowdpose": CROWDPOSE_JOINTS,
}

LSP_FLIP_INDICES = tuple(find_flip_indices(LSP_JOINTS))
# COCO's OKS constants. The neck and the head top, which COCO lacks, use the shoulders' value.
LSP_SIGMAS = (
    0.089, 0.087, 0.107, 0.107, 0.087, 0.089, 0.062, 0.072, 0.079, 0.079, 0.072, 0.062, 0.079, 0.079
)  # fmt: skip
# The (parent, child) joint indices of the kinematic tree, whose root is the neck.
LSP_LINKS = (
    (12, 9), (12, 8), (12, 3), (12, 2), (9, 10), (8, 7), (10, 11), (7, 6),
    (3, 4), (2, 1), (4, 5), (1, 0), (12, 13),
)  # fmt: skip

_LSP_SYNONYMS = {"upper_neck": "neck", "top_head": "head_top"}
_SHOULDERS = expand_sides("shoulder")
# Positions on the line from the midpoint of the shoulders (0) to the center of the face (1).
_HEAD_AXIS_POSITIONS = {"neck": 0.3, "head_top": 1.55}


def convert_to_lsp(poses: ArrayLike | None, skeleton: str | Sequence[str] = "lsp") -> np.ndarray:
    """Reorder poses to LSP's 14 joints.

    A missing neck or head top is estimated from the shoulders and the face joints. Any other
    missing joint gets the score 0.

    Args:
        poses: (N,K,3) x, y and score of each joint, or None for no people.
        skeleton: A key of `SKELETONS`, or the K joint names.

    Returns:
        Poses (N,14,3) float64.
    """
    if isinstance(skeleton, str) and skeleton not in SKELETONS:
        raise InputError(
            f"skeleton must be joint names or one of {[*SKELETONS]}; got {skeleton!r}."
        )
    names = SKELETONS[skeleton] if isinstance(skeleton, str) else [*map(normalize_name, skeleton)]
    array = validate_poses(poses, len(names))
    joints = {_LSP_SYNONYMS.get(name, name): array[:, index] for index, name in enumerate(names)}
    if not joints.keys() & set(LSP_JOINTS):
        raise InputError(f"None of the joints {list(names)} is one of {list(LSP_JOINTS)}.")
    if joints.keys() >= {*FACE_JOINTS, *_SHOULDERS}:
        face = np.stack([joints[name] for name in FACE_JOINTS])
        face_scores = face[..., 2:]
        face_center = (face[..., :2] * face_scores).sum(0) / np.maximum(face_scores.sum(0), 1e-9)
        left, right = (joints[name] for name in _SHOULDERS)
        origin = (left[:, :2] + right[:, :2]) / 2
        score = np.min([left[:, 2], right[:, 2], face[..., 2].max(0)], axis=0)
        for name, position in _HEAD_AXIS_POSITIONS.items():
            estimate = origin + position * (face_center - origin)
            joints.setdefault(name, np.column_stack([estimate, score]))
    missing = np.zeros((len(array), 3))
    return np.stack([joints.get(name, missing) for name in LSP_JOINTS], axis=1)
