"""The people of one image: scoring, duplicate suppression and ordering."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.graph import BoneTable, PartMaps
from mmbodyparse.structures.geometry import scale_size
from mmbodyparse.structures.poses import compute_person_scores
from mmbodyparse.structures.skeletons import LIMB_JOINTS, LSP_JOINTS

from .detection import Detections, DetectionSettings
from .ownership import (
    compute_owner_map,
    compute_skeleton_ownership,
    extrapolate_ownership,
    resample_map,
)

MIN_JOINT_SCORE = 0.15  # the position of a joint with a lower score is unreliable
_GRID_CELLS = 30_000  # masks are compared on a grid of about this many cells
# A duplicate has a similar pose and shares most of the smaller mask, or has few pixels of its own.
_MAX_POSE_SIMILARITY, _MAX_PAIR_OVERLAP, _MAX_CLAIMED_FRACTION = 0.45, 0.5, 0.8
# The neck and the head top are nearly always confident, so they say little about the pose.
_JOINT_WEIGHTS = np.where(np.isin(LSP_JOINTS, LIMB_JOINTS), 1, 0.1)
_PERSON_FIELDS = ("poses", "scores", "identities", "ownership_logits", "ownership_boxes")


@dataclass(frozen=True)
class People:
    """The N people of an image. Coordinates are pixels of that image.

    Attributes:
        poses: (N,14,3) float32 x, y, score in LSP order.
        scores: (N,) float32 in [0, 1].
        identities: (N,) positive integers.
        ownership_logits: (N,h,w) float32; see `mmbodyparse.inference.ownership`.
        ownership_boxes: (N,4) x0, y0, x1, y1 that those maps tile.
        part_maps: The pose model's part probabilities, if it predicts any.
        body_mask: Boolean cells that tile the image, true where the parser found body.
        image_size: (H,W).
    """

    poses: np.ndarray
    scores: np.ndarray
    identities: np.ndarray
    ownership_logits: np.ndarray
    ownership_boxes: np.ndarray
    part_maps: PartMaps | None
    body_mask: np.ndarray
    image_size: tuple[int, int]

    @classmethod
    def from_poses(
        cls,
        poses: np.ndarray,
        labels: np.ndarray,
        bones: BoneTable,
        image_size: tuple[int, int] | None = None,
    ) -> People:
        """Make people from skeletons alone, in their given order.

        Args:
            poses: (N,14,3) in LSP order.
            labels: (h,w) uint8 class ids, in cells that tile the image.
            bones: The classes that each bone allows.
            image_size: (H,W); by default the shape of `labels`.
        """
        image_size = image_size or labels.shape
        ownership = compute_skeleton_ownership(poses, labels, image_size, bones)
        return cls._from_arrays(poses, *ownership, labels, image_size)

    @classmethod
    def create_empty(cls) -> People:
        """Make the people of an image that has none."""
        poses, logits, boxes = np.zeros((0, 14, 3)), np.zeros((0, 1, 1)), np.zeros((0, 4))
        return cls._from_arrays(poses, logits, boxes, np.zeros((1, 1), np.uint8), (1, 1))

    @classmethod
    def _from_arrays(
        cls,
        poses: np.ndarray,
        ownership_logits: np.ndarray,
        ownership_boxes: np.ndarray,
        labels: np.ndarray,
        image_size: tuple[int, int],
    ) -> People:
        grid_size = scale_size(labels.shape[::-1], min(np.sqrt(_GRID_CELLS / labels.size), 1))
        return cls(
            poses=poses.astype(np.float32),
            scores=compute_person_scores(poses).clip(0, 1).astype(np.float32),
            identities=np.arange(1, len(poses) + 1),
            ownership_logits=ownership_logits.astype(np.float32),
            ownership_boxes=ownership_boxes.astype(np.float64),
            part_maps=None,
            body_mask=cv2.resize(labels, grid_size, interpolation=cv2.INTER_NEAREST_EXACT) > 0,
            image_size=image_size,
        )

    def __len__(self) -> int:
        return len(self.poses)

    def take_rows(self, indices: ArrayLike) -> People:
        """Return the people at `indices`, in that order."""
        rows = np.asarray(indices, np.intp)
        fields = {name: getattr(self, name)[rows] for name in _PERSON_FIELDS}
        part_maps = self.part_maps and PartMaps(*(array[rows] for array in self.part_maps))
        return replace(self, **fields, part_maps=part_maps)

    def with_people(self, groups: Sequence[People]) -> People:
        """Return the concatenation of `groups`, as the people of this image."""
        if not groups:
            return self.take_rows([])
        fields: dict[str, Any] = {
            name: np.concatenate([getattr(group, name) for group in groups])
            for name in _PERSON_FIELDS
        }
        maps = [group.part_maps for group in groups if group.part_maps]
        part_maps = PartMaps(*map(np.concatenate, zip(*maps, strict=True))) if maps else None
        return replace(self, **fields, part_maps=part_maps)

    def compute_masks(self) -> np.ndarray:
        """Return (N,P) bool: which of the P true cells of `body_mask` each person claims."""
        image_box = np.array([0, 0, *self.image_size[::-1]])
        masks = np.empty((len(self), self.body_mask.sum()), bool)
        for mask, logits, box in zip(
            masks, self.ownership_logits, self.ownership_boxes, strict=True
        ):
            mask[:] = resample_map(logits, box, image_box, self.body_mask.shape)[self.body_mask] > 0
        return masks

    def compute_owner_map(self, size: tuple[int, ...]) -> np.ndarray:
        """Return uint16 cells of `size` that tile the image: 1 + the owner's index, or 0."""
        scale = np.tile(np.divide(size, self.image_size)[::-1], 2)
        return compute_owner_map(self.ownership_logits, self.ownership_boxes * scale, size)


def compute_pose_extents(poses: np.ndarray) -> np.ndarray:
    """Return (N,): the longer side of the box around the reliable joints of `poses` (N,K,3)."""
    scores = poses[..., 2:]
    is_reliable = scores >= np.minimum(MIN_JOINT_SCORE, scores.max(axis=1, keepdims=True))
    maxima = np.where(is_reliable, poses[..., :2], -np.inf).max(axis=1)
    minima = np.where(is_reliable, poses[..., :2], np.inf).min(axis=1)
    return np.maximum((maxima - minima).max(axis=1), 1)


def compute_pose_similarity(first: np.ndarray, second: np.ndarray, sigma: float) -> np.ndarray:
    """Compute a keypoint similarity like COCO's OKS, weighted by the joint scores.

    Args:
        first: (N,K,3) poses.
        second: (M,K,3) poses.
        sigma: The Gaussian's standard deviation, as a fraction of the larger pose's extent.

    Returns:
        (N,M) in [0, 1].
    """
    extents = np.maximum.outer(compute_pose_extents(first), compute_pose_extents(second))
    squared_distances = ((first[:, None, :, :2] - second[None, :, :, :2]) ** 2).sum(axis=3)
    similarities = np.exp(-squared_distances / (2 * (sigma * extents[..., None]) ** 2))
    weights = first[:, None, :, 2] * second[None, :, :, 2]
    return (weights * similarities).sum(axis=2) / (weights.sum(axis=2) + 1e-9)


def _combine_scores(box_scores: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return the geometric mean (N,) of each box's score and its pose's mean joint score.

    A joint is weighted by its own score, so joints that are out of view do not lower the mean.
    """
    joint_scores = poses[..., 2].clip(0, 1)
    weights = _JOINT_WEIGHTS * joint_scores
    pose_scores = (weights * joint_scores).sum(axis=1) / (weights.sum(axis=1) + 1e-9)
    return np.sqrt(box_scores * pose_scores).astype(np.float32)


def _suppress_duplicates(people: People, min_score: float, max_claimed: float) -> list[int]:
    """Return the indices of the people that reach `min_score` and repeat no better person."""
    is_similar = compute_pose_similarity(people.poses, people.poses, 0.06) > _MAX_POSE_SIMILARITY
    masks = people.compute_masks()
    areas, is_claimed = masks.sum(axis=1), np.zeros(masks.shape[1], bool)
    kept: list[int] = []
    for index in np.argsort(-people.scores, kind="stable"):
        claimed_fraction = is_claimed[masks[index]].mean() if areas[index] else 1
        is_duplicate = claimed_fraction > max_claimed or any(
            (masks[index] & masks[other]).sum() >= _MAX_PAIR_OVERLAP * areas[[index, other]].min()
            for other in kept
            if is_similar[index, other]
        )
        if people.scores[index] >= min_score and not is_duplicate:
            kept.append(index)
            is_claimed |= masks[index]
    return kept


def select_people(
    detections: Detections,
    poses: np.ndarray,
    part_probabilities: np.ndarray | None,
    ownership_logits: np.ndarray | None,
    labels: np.ndarray,
    image_size: tuple[int, int],
    bones: BoneTable,
    settings: DetectionSettings | None = None,
) -> People:
    """Score the pose model's outputs, drop weak people and duplicates, and order the rest.

    Args:
        detections: The N boxes on which the pose model ran.
        poses: (N,14,3) in LSP order, in pixels of the image.
        part_probabilities: (N,C,h,w) in cells that tile `detections.crop_boxes`, or None.
        ownership_logits: (N,h,w) likewise. If None, ownership is derived from `poses`.
        labels: Class ids as uint8, in cells that tile the image.
        image_size: (H,W).
        bones: The classes that each bone allows.
        settings: `min_score` applies here.

    Returns:
        The people, with identities from 1 in descending order of prominence, which is the
        product of a person's score and area.
    """
    settings, crop_boxes = settings or DetectionSettings(), detections.crop_boxes
    if ownership_logits is None:
        people = People.from_poses(poses, labels, bones, image_size)
    else:
        ownership = extrapolate_ownership(ownership_logits, crop_boxes)
        people = People._from_arrays(poses, *ownership, labels, image_size)
    part_maps = None if part_probabilities is None else PartMaps(crop_boxes, part_probabilities)
    people = replace(people, part_maps=part_maps)
    if detections.scores is not None:
        people = replace(people, scores=_combine_scores(detections.scores, poses))
    # Maps from skeletons overlap wherever people are close, so alone they reveal no duplicate.
    max_claimed = 1 if ownership_logits is None else _MAX_CLAIMED_FRACTION
    people = people.take_rows(_suppress_duplicates(people, settings.min_score, max_claimed))
    owners = people.compute_owner_map(people.body_mask.shape)[people.body_mask]
    areas = np.bincount(owners, minlength=len(people) + 1)[1:]
    people = people.take_rows(np.argsort(-people.scores * areas, kind="stable"))
    return replace(people, identities=np.arange(1, len(people) + 1))
