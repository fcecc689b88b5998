"""Synthetic articulated figures with part masks and joints, for training with no download."""

import zlib
from pathlib import Path

import cv2
import numpy as np

from mmbodyparse.structures.classes import PASCAL
from mmbodyparse.structures.names import SIDES
from mmbodyparse.structures.skeletons import LSP_JOINTS

from .writer import write_atomically

SIZE = 96
COUNTS = {"train": 400, "tune": 16, "val": 32}

_LIMB_WIDTH = 7
_LIMB_JOINTS = {
    "upper_leg": ("hip", "knee"),
    "lower_leg": ("knee", "ankle"),
    "upper_arm": ("shoulder", "elbow"),
    "lower_arm": ("elbow", "wrist"),
}
_TORSO_JOINTS = ("right_shoulder", "left_shoulder", "left_hip", "right_hip")


def _sample_joints(rng: np.random.Generator) -> np.ndarray:
    """Return the joints (14, 2), in LSP order, of a figure that faces the camera."""
    height, lean_angle = rng.uniform(0.62, 0.8) * SIZE, rng.uniform(-0.3, 0.3)

    def compute_offset(length: float, angle: float) -> np.ndarray:
        return length * height * np.array([np.sin(angle + lean_angle), np.cos(angle + lean_angle)])

    joints = dict(neck=np.zeros(2), head_top=compute_offset(-0.2, rng.uniform(-0.3, 0.3)))
    for side, sign in (("right", -1), ("left", 1)):
        shoulder = compute_offset(0.04, 0) + compute_offset(0.11, sign * np.pi / 2)
        hip = compute_offset(0.34, 0) + compute_offset(0.07, sign * np.pi / 2)
        arm_angle, leg_angle = sign * rng.uniform(0.3, 2.2), sign * rng.uniform(0, 0.7)
        elbow = shoulder + compute_offset(0.19, arm_angle)
        wrist = elbow + compute_offset(0.19, arm_angle + rng.uniform(-1.2, 1.2))
        knee = hip + compute_offset(0.24, leg_angle)
        ankle = knee + compute_offset(0.24, leg_angle + rng.uniform(-0.6, 0.6))
        points = dict(shoulder=shoulder, elbow=elbow, wrist=wrist, hip=hip, knee=knee, ankle=ankle)
        joints |= {f"{side}_{name}": point for name, point in points.items()}
    coordinates = np.array([joints[name] for name in LSP_JOINTS])
    center = (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    return coordinates - center + SIZE / 2 + rng.uniform(-4, 4, 2)


def _render_figure(joints: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return an image (SIZE, SIZE, 3) and its mask (SIZE, SIZE) of `PASCAL` ids."""
    points = dict(zip(LSP_JOINTS, joints.round().astype(np.int32), strict=True))
    mask = np.zeros((SIZE, SIZE), np.uint8)
    torso = np.array([points[name] for name in _TORSO_JOINTS])
    cv2.fillConvexPoly(mask, torso, PASCAL.index("torso"))
    for part, names in _LIMB_JOINTS.items():
        lines = [np.array([points[f"{side}_{name}"] for name in names]) for side in SIDES]
        cv2.polylines(mask, lines, False, PASCAL.index(part), _LIMB_WIDTH)
    head = [LSP_JOINTS.index("neck"), LSP_JOINTS.index("head_top")]
    radius = round(float(np.linalg.norm(np.diff(joints[head], axis=0))) / 2)
    center = (points["neck"] + points["head_top"]) // 2
    cv2.circle(mask, tuple(center.tolist()), radius, PASCAL.index("head"), cv2.FILLED)
    background = cv2.resize(rng.uniform(0, 110, (4, 4, 3)), (SIZE, SIZE))
    # Part colors are random, so only shape and position identify a part.
    image = np.where(mask[..., None] > 0, rng.uniform(90, 255, (len(PASCAL), 3))[mask], background)
    return (image + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8), mask


def write_figures(root: Path, split: str) -> dict[Path, np.ndarray]:
    """Write the missing files of a split to `images/SPLIT` and `masks/SPLIT` under `root`.

    Returns:
        The joints (14, 3) of each image path: x, y and the score 1, in LSP order.
    """
    figures = {}
    for index in range(COUNTS.get(split, COUNTS["val"])):
        rng = np.random.default_rng([zlib.crc32(split.encode()), index])
        joints = _sample_joints(rng)
        paths = [root / name / split / f"{index:04}.png" for name in ("images", "masks")]
        if not all(path.exists() for path in paths):
            for path, pixels in zip(paths, _render_figure(joints, rng), strict=True):
                if not path.exists():
                    write_atomically(path, cv2.imencode(".png", pixels)[1].tobytes())
        figures[paths[0]] = np.column_stack([joints, np.ones(len(joints))]).astype(np.float32)
    return figures
