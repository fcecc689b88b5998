"""The bones of a skeleton, and the classes that each bone allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import BODY_PARTS, CLASS_LISTS
from mmbodyparse.structures.names import mirror_name, split_side
from mmbodyparse.structures.skeletons import LSP_JOINTS

from .class_names import match_class_name


class Bone(NamedTuple):
    """A line segment between two joints.

    Attributes:
        part: The body part that it lies in, with its side if it is a limb.
        start: The proximal joint.
        end: The distal joint.
        span: The interval that the segment covers, where `start` is 0 and `end` is 1.
        length: The typical distance between the joints, in body heights.
        radius: The part's typical half width, in body heights.
    """

    part: str
    start: str
    end: str
    span: tuple[float, float]
    length: float
    radius: float


_LEFT_BONES = (
    Bone("torso", "neck", "left_hip", (0.28, 0.8), 0.35, 0.063),
    Bone("torso", "left_shoulder", "right_hip", (0.28, 0.8), 0.34, 0.063),
    Bone("left_upper_arm", "left_shoulder", "left_elbow", (0.3, 0.82), 0.17, 0.04),
    # Spans above 1 cover the hand and the foot.
    Bone("left_lower_arm", "left_elbow", "left_wrist", (0.28, 1.22), 0.15, 0.042),
    Bone("left_upper_leg", "left_hip", "left_knee", (0.4, 0.83), 0.24, 0.076),
    Bone("left_lower_leg", "left_knee", "left_ankle", (0.14, 1.1), 0.24, 0.047),
)
BONES = (
    Bone("head", "neck", "head_top", (0.22, 0.84), 0.15, 0.04),
    *_LEFT_BONES,
    *(Bone._make([*map(mirror_name, bone[:3]), *bone[3:]]) for bone in _LEFT_BONES),
)
SKIRT_ID = BODY_PARTS.index("skirt")
LEG_IDS = [BODY_PARTS.index("upper_leg"), BODY_PARTS.index("lower_leg")]
# For each bone: its part's id in `BODY_PARTS`, the index of its counterpart on the other side,
# and a type that it shares with that counterpart only.
BONE_PART_IDS = np.array([BODY_PARTS.index(split_side(bone.part)[1]) for bone in BONES])
BONE_FLIP_INDICES = np.append(0, np.roll(np.arange(1, len(BONES)), len(_LEFT_BONES)))
BONE_TYPES = np.minimum(np.arange(len(BONES)), BONE_FLIP_INDICES)
BONE_LENGTHS = np.array([bone.length for bone in BONES])

_BONE_JOINTS = np.array([[LSP_JOINTS.index(b.start), LSP_JOINTS.index(b.end)] for b in BONES])
_TABLE_KEYS = (*dict.fromkeys(bone.part for bone in BONES), "skirt")
_VALID_KEYS = tuple(dict.fromkeys((*BODY_PARTS[1:], *_TABLE_KEYS)))
# Each part's depth in the kinematic tree along the branches to the head, a hand and a foot.
_PART_DEPTHS = {
    "head": (1, 0, 0),
    "torso": (0, 0, 0),
    "upper_arm": (0, 1, 0),
    "lower_arm": (0, 2, 0),
    "upper_leg": (0, 0, 1),
    "lower_leg": (0, 0, 2),
}


@dataclass(frozen=True)
class BoneTable:
    """Maps body parts to the class ids that can cover them.

    Attributes:
        classes: Class ids by part. The parts are "head", "torso", "upper_arm", "lower_arm",
            "upper_leg", "lower_leg" and "skirt"; a limb may have the prefix "left_" or "right_".
            A class that no part lists counts as background.
        num_classes: The class count C.
        names: The class names, if known.
    """

    classes: Mapping[str, Sequence[int]]
    num_classes: int
    names: Sequence[str] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if unknown := [part for part in self.classes if part not in _VALID_KEYS]:
            raise InputError(f"bones has the unknown parts {unknown}; valid are {[*_VALID_KEYS]}.")
        for part, class_ids in self.classes.items():
            if np.ndim(class_ids) != 1 or not all(i in range(self.num_classes) for i in class_ids):
                raise InputError(
                    f"bones[{part!r}] must list class ids from 0 to {self.num_classes - 1}; "
                    f"got {class_ids!r}."
                )

    @classmethod
    def from_names(cls, names: Sequence[str]) -> BoneTable:
        """Build the table from class names, such as "head", "legs", "Left-shoe" or "jeans".

        A class with a side is allowed on that side's limbs only. An unknown name gets no part.
        """
        matches = [match_class_name(name) for name in names]
        classes = {}
        for key in _TABLE_KEYS:
            limb_side, part = split_side(key)
            classes[key] = [
                class_id
                for class_id, (side, parts) in enumerate(matches)
                if part in parts and (side == limb_side or None in (side, limb_side))
            ]
        return cls(classes, len(names), tuple(names))

    @classmethod
    def from_spec(cls, bones: Bones, num_classes: int) -> BoneTable:
        """Convert the `bones` argument of `refine` to a table for `num_classes` classes."""
        if isinstance(bones, str) and bones in CLASS_LISTS:
            has_skirt = bones == "pascal" and num_classes == len(BODY_PARTS)
            bones = _get_preset(BODY_PARTS if has_skirt else CLASS_LISTS[bones])
        elif isinstance(bones, Mapping):
            bones = cls(bones, num_classes)
        usage = f"one of {[*CLASS_LISTS]}, a mapping of parts to class ids, or a BoneTable"
        if not isinstance(bones, BoneTable):
            raise InputError(f"bones must be {usage}; got {bones!r}.")
        if bones.num_classes != num_classes:
            raise InputError(
                f"bones is for {bones.num_classes} classes, but the probabilities have "
                f"{num_classes}. Set bones to {usage}."
            )
        return bones

    def _compute_mask(self, part: str) -> np.ndarray:
        class_ids = self.classes.get(part, self.classes.get(split_side(part)[1], []))
        mask = np.zeros(self.num_classes, bool)
        mask[np.asarray(class_ids, np.intp)] = True
        return mask

    @cached_property
    def bone_classes(self) -> np.ndarray:
        """(B,C) bool: the classes that are listed for the part of each of `BONES`."""
        return np.stack([self._compute_mask(bone.part) for bone in BONES])

    @cached_property
    def part_classes(self) -> np.ndarray:
        """(8,C) bool: the classes of each of `BODY_PARTS`. Background has the unlisted ones."""
        masks = (np.arange(len(BODY_PARTS))[:, None] == BONE_PART_IDS) @ self.bone_classes
        masks[SKIRT_ID] = self._compute_mask("skirt")
        masks[0] = ~masks.any(axis=0)
        return masks

    @cached_property
    def allowed_classes(self) -> np.ndarray:
        """(B,C) bool: the classes that can lie over each of `BONES`, with skirts over the legs."""
        is_leg = np.isin(BONE_PART_IDS, LEG_IDS)
        return self.bone_classes | (is_leg[:, None] & self.part_classes[SKIRT_ID])

    @cached_property
    def head_classes(self) -> np.ndarray:
        """(C,) bool: the classes that only the head allows."""
        return self.allowed_classes[0] & ~self.allowed_classes[1:].any(axis=0)

    @cached_property
    def class_adjacency(self) -> np.ndarray:
        """(C,C) bool: whether two classes can be adjacent on one body."""
        depths = np.array([_PART_DEPTHS[BODY_PARTS[part_id]] for part_id in BONE_PART_IDS])
        bone_adjacency = np.abs(depths[:, None] - depths).sum(axis=2) <= 1
        return self.allowed_classes.T @ bone_adjacency @ self.allowed_classes

    def describe_bones(self, names: Sequence[str] = ()) -> str:
        """Return one line for a log, such as "head: hat, hair; torso: coat; no bone: bag".

        Args:
            names: The class names; by default the table's own, or else the class ids.
        """
        labels = np.array(names or self.names or range(self.num_classes), str)
        masks = np.roll(self.part_classes, -1, axis=0)
        return "; ".join(
            f"{part}: {', '.join(labels[mask])}"
            for part, mask in zip((*BODY_PARTS[1:], "no bone"), masks, strict=True)
            if mask.any()
        )


_get_preset = cache(BoneTable.from_names)
Bones = str | Mapping[str, Sequence[int]] | BoneTable


class BoneSegments(NamedTuple):
    """The bones of N people, in pixels.

    Attributes:
        lines: (N,B,2,2) x and y of both ends of each bone's span.
        scores: (N,B) the lower score of each bone's joints.
        radii: (N,B) the half width of each bone's part.
        heights: (N,) the estimated body heights.
    """

    lines: np.ndarray
    scores: np.ndarray
    radii: np.ndarray
    heights: np.ndarray


def get_bone_joints(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start joints (N,B,3) and the end joints (N,B,3) of poses (N,14,3)."""
    return poses[:, _BONE_JOINTS[:, 0]], poses[:, _BONE_JOINTS[:, 1]]


def compute_bone_segments(poses: np.ndarray) -> BoneSegments:
    """Compute the segments of `BONES` for poses (N,14,3) in LSP order."""
    start, end = get_bone_joints(poses)
    scores = np.minimum(start[..., 2], end[..., 2])
    vectors = end[..., :2] - start[..., :2]
    spans = np.array([bone.span for bone in BONES])
    lines = start[..., None, :2] + spans[..., None] * vectors[..., None, :]
    # Foreshortening only shortens a bone, so the root mean square is less biased than the mean.
    estimates = np.linalg.norm(vectors, axis=2) / BONE_LENGTHS
    heights = np.linalg.norm(scores * estimates, axis=1) / (np.linalg.norm(scores, axis=1) + 1e-12)
    radii = np.maximum(heights[:, None] * [bone.radius for bone in BONES], 1.0)
    return BoneSegments(lines, scores, radii, heights)


def sample_lines(
    lines: np.ndarray, point_count: int, size: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample equally spaced pixels on line segments.

    Args:
        lines: (...,2,2) x and y of both ends.
        point_count: The number of samples on each segment.
        size: The image's (H,W).

    Returns:
        Rows and columns clipped to the image, and whether each sample was inside the image. All
        have the shape (...,point_count).
    """
    points = np.linspace(lines[..., 0, :], lines[..., 1, :], point_count, axis=-2).round()
    clipped = points.clip(0, (size[1] - 1, size[0] - 1))
    columns, rows = np.moveaxis(clipped.astype(np.intp), -1, 0)
    return rows, columns, (points == clipped).all(axis=-1)
