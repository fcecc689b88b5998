"""The inputs of the pose prior's network, each of magnitude about 1.

Lengths are in tenths of the person's height, so no feature depends on the image's resolution.
The parser's classes are merged into Pascal's seven parts.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from mmbodyparse.graph.bones import (
    BONE_FLIP_INDICES,
    BONE_LENGTHS,
    BONE_PART_IDS,
    BONE_TYPES,
    BoneSegments,
    compute_bone_segments,
    get_bone_joints,
)
from mmbodyparse.graph.settings import Settings
from mmbodyparse.graph.superpixels import Superpixels
from mmbodyparse.structures.classes import PASCAL
from mmbodyparse.structures.poses import compute_person_scores
from mmbodyparse.structures.skeletons import LSP_FLIP_INDICES, LSP_JOINTS

from .confidence import PoseConfidence, estimate_pose_confidence
from .geodesics import compute_bone_likelihoods

# Of a pair of a superpixel and a bone near it.
PAIR_FEATURES = (
    "proximity", "narrow_proximity", "offset_from_start", "offset_from_end", "relative_position",
    "lateral_distance", "color_similarity", "part_similarity", "part_probability",
    "start_score", "end_score", "bone_score", "relative_length", "vertical_direction",
    "bone_agreement", "bone_foreground", "person_agreement", "person_score", "person_scale",
    *(f"proximity_to_{joint}" for joint in LSP_JOINTS),
)  # fmt: skip
# Of a superpixel.
CONTEXT_FEATURES = (
    *(
        f"{kind}_{part}"
        for kind in ("log_probability", "probability", "one_hop_mean", "three_hop_mean")
        for part in PASCAL
    ),
    *(f"geodesic_{part}" for part in PASCAL[1:]),
)
BONE_TYPE_COUNT = int(BONE_TYPES.max()) + 1
MAX_PAIR_DISTANCE = 2.0

_MIN_JOINT_SCORE = 0.1  # for the better joint of a bone, since the other may be outside the image
_MIN_BONE_SCORE = 0.015
_SCORE_EXPONENT = 0.2  # a joint with a low score is usually still near its true position
_COLOR_SCALE = 6.0  # the Lab distance at which a neighbor's weight is 1/e


class PriorFeatures(NamedTuple):
    """The features of R finest superpixels near skeletons, as arrays or, in training, tensors.

    Attributes:
        superpixels: (R,) their indices among the F.
        context: (34,R) the `CONTEXT_FEATURES`.
        gate: (R,) from 0 to 1, the proximity to a bone times its skeleton's confidence.
        neighbor_weights: Sparse (R,R), a mean over neighbors that favors similar colors.
        pairs: For each bone type, (33,P) the `PAIR_FEATURES` of its P pairs.
        pair_superpixels: For each bone type, (P,) each pair's index among the R.
    """

    superpixels: Any
    context: Any
    gate: Any
    neighbor_weights: Any
    pairs: list[Any]
    pair_superpixels: list[Any]


class _Bones(NamedTuple):
    """The K bones that take part, sorted by type. Floats are float32.

    Attributes:
        person: (K,) the index among the people.
        index: (K,) the index in `BONES`.
        start: (2,K) x and y of the start joint, in pixels.
        direction: (2,K) the unit vector to the end joint.
        unit: (K,) the person's unit of length, in pixels.
        length: (K,) in that unit.
    """

    person: np.ndarray
    index: np.ndarray  # type: ignore[assignment]
    start: np.ndarray
    direction: np.ndarray
    unit: np.ndarray
    length: np.ndarray

    def take_bones(self, indices: np.ndarray) -> _Bones:
        return _Bones._make(values.take(indices, axis=-1) for values in self)

    def project_points(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the axial offset, lateral distance and squared distance of points (2,...)."""
        (x, y), (dx, dy) = (centers - self.start) / self.unit, self.direction
        axial, lateral = x * dx + y * dy, np.abs(x * dy - y * dx)
        overshoot = axial - np.minimum(np.maximum(axial, 0), self.length)
        return axial, lateral, overshoot**2 + lateral**2


def _select_bones(poses: np.ndarray, segments: BoneSegments, confidence: np.ndarray) -> _Bones:
    start, end = get_bone_joints(poses)
    is_used = np.maximum(start[..., 2], end[..., 2]) > _MIN_JOINT_SCORE
    is_used &= (confidence[:, None] > 0) & (segments.scores > 0)
    person, index = np.nonzero(is_used)
    order = np.argsort(BONE_TYPES[index], kind="stable")
    person, index = person[order], index[order]
    unit = np.maximum(segments.heights[person] / 10, 1)
    vector = (end - start)[person, index, :2].T / unit
    length = np.hypot(*vector) + 1e-3
    geometry = start[person, index, :2].T, vector / length, unit, length
    return _Bones(person, index, *(values.astype(np.float32) for values in geometry))


def _find_pairs(bones: _Bones, centers: np.ndarray) -> np.ndarray:
    """Return (2,P) the bones and the `centers` (2,n) within `MAX_PAIR_DISTANCE`, sorted by bone."""
    pairs = [np.zeros((2, 0), np.intp)]
    for first in range(0, len(bones.person), 16):  # bounds the temporary arrays
        chunk = np.arange(first, min(first + 16, len(bones.person)))
        squared_distances = bones.take_bones(chunk[:, None]).project_points(centers[:, None])[2]
        indices = np.flatnonzero(squared_distances < MAX_PAIR_DISTANCE**2)
        pairs.append(np.stack(np.divmod(indices + first * centers.shape[1], centers.shape[1])))
    return np.concatenate(pairs, axis=1)


def _compute_bone_features(
    bones: _Bones, poses: np.ndarray, confidence: PoseConfidence, pixel_count: int
) -> dict[str, np.ndarray]:
    """Return the pair features (K,) that depend on the bone alone."""
    person, index = bones.person, bones.index
    start_score, end_score = (joints[person, index, 2] ** 0.5 for joints in get_bone_joints(poses))
    return dict(
        start_score=start_score,
        end_score=end_score,
        bone_score=np.minimum(start_score, end_score),
        relative_length=np.minimum(bones.length / (10 * BONE_LENGTHS[index]), 2),
        vertical_direction=bones.direction[1],
        bone_agreement=confidence.bone_agreement[person, index],
        bone_foreground=confidence.parts[person, index, 1:].sum(axis=1),
        person_agreement=confidence.person_agreement[person],
        person_score=compute_person_scores(poses)[person],
        person_scale=np.log(10 * bones.unit / pixel_count**0.5).clip(-4, 3) / 2,
    )


def _compute_joint_features(
    bones: _Bones, poses: np.ndarray, centers: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each pair's proximity (P,) to each joint of its person.

    The joints are mirrored for a left bone, and both versions are averaged for the head.
    """
    joints = np.ascontiguousarray(poses.T, np.float32)
    joints[2] **= 0.5
    x, y, scores = joints.take(bones.person, axis=2)
    x -= centers[0]
    y -= centers[1]
    proximity = cv2.magnitude(x, y, x) if x.size else x
    proximity *= -1 / bones.unit
    np.multiply(np.exp(proximity, out=proximity), scores, out=proximity)
    mirror_weight = (
        np.sign(BONE_FLIP_INDICES[bones.index] - bones.index, dtype=np.float32) + 1
    ) / 2
    proximity += mirror_weight * (proximity.take(LSP_FLIP_INDICES, axis=0) - proximity)
    return {f"proximity_to_{name}": row for name, row in zip(LSP_JOINTS, proximity, strict=True)}


def _compute_superpixel_features(
    bones: _Bones,
    confidence: PoseConfidence,
    centers: np.ndarray,
    colors: np.ndarray,
    parts: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the features (P,) that compare each pair's superpixel with its bone."""
    axial, lateral, squared_distance = bones.project_points(centers)
    flat_indices = bones.person * len(BONE_TYPES) + bones.index
    bone_colors, bone_parts = (
        values.reshape(-1, values.shape[2]).astype(np.float32).take(flat_indices, axis=0)
        for values in (confidence.colors, confidence.parts)
    )
    contrast = colors - bone_colors
    return dict(
        proximity=np.maximum(1 - np.sqrt(squared_distance) / MAX_PAIR_DISTANCE, 0),
        narrow_proximity=np.exp(-2 * squared_distance),
        offset_from_start=np.minimum(axial, 4),
        offset_from_end=np.maximum(axial - bones.length, -4),
        relative_position=(axial / bones.length).clip(-1, 2),
        lateral_distance=lateral,
        color_similarity=np.exp(np.sqrt(np.einsum("pc,pc->p", contrast, contrast)) / -25),
        part_similarity=np.einsum("pk,pk->p", parts, bone_parts),
        part_probability=np.sqrt(parts[np.arange(len(parts)), BONE_PART_IDS[bones.index]]),
    )


def extract_features(
    superpixels: Superpixels,
    probabilities: np.ndarray,
    part_fractions: np.ndarray,
    poses: np.ndarray,
    settings: Settings,
) -> tuple[PriorFeatures, np.ndarray]:
    """Describe the superpixels that are near a bone and not certainly background.

    Args:
        superpixels: The image's superpixels.
        probabilities: (F,C) the mean probabilities of the finest superpixels.
        part_fractions: (7,C) the fraction of each class that belongs to each Pascal part.
        poses: (N,14,3) in LSP order.
        settings: Supplies `beta` and `bone_width`.

    Returns:
        The features, and the geodesic likelihoods (B,F).
    """
    poses = poses.clip(-1e9, 1e9)  # keeps squared distances within float32
    segments, adjacency = compute_bone_segments(poses), superpixels.adjacency
    confidence = estimate_pose_confidence(superpixels, probabilities, part_fractions, segments)
    scores = (segments.scores >= _MIN_BONE_SCORE) * segments.scores**_SCORE_EXPONENT
    weighted_segments = segments._replace(
        scores=scores * confidence.weights[:, None], radii=segments.radii * settings.bone_width
    )
    likelihoods = compute_bone_likelihoods(superpixels, weighted_segments, settings.beta)
    parts = np.einsum("fc,kc->fk", probabilities, part_fractions.astype(np.float32))
    averaging = adjacency._replace(values=np.ones_like(adjacency.values)).normalize_rows()
    one_hop = averaging @ parts

    bones = _select_bones(poses, segments, confidence.weights)
    candidates = np.flatnonzero((parts[:, 0] < 0.99) | (one_hop[:, 0] < 0.9))
    bone_indices, labels = _find_pairs(bones, superpixels.centers.T.take(candidates, axis=1))
    paired, labels = bones.take_bones(bone_indices), candidates[labels]
    centers, colors = superpixels.centers.T.take(labels, 1), superpixels.colors.take(labels, 0)
    bone_features = _compute_bone_features(bones, poses, confidence, superpixels.labels.size)
    named_features = {
        **{name: values.take(bone_indices) for name, values in bone_features.items()},
        **_compute_superpixel_features(paired, confidence, centers, colors, parts.take(labels, 0)),
        **_compute_joint_features(paired, poses, centers),
    }
    pairs = np.array([named_features[name] for name in PAIR_FEATURES], np.float32)

    is_paired = np.bincount(labels, minlength=len(parts)) > 0
    selected, pair_superpixels = np.flatnonzero(is_paired), (np.cumsum(is_paired) - 1)[labels]
    gate = np.zeros(len(selected))
    pair_gates = np.minimum(4 * named_features["proximity"], 1) * confidence.weights[paired.person]
    np.maximum.at(gate, pair_superpixels, pair_gates)
    selected_likelihoods = likelihoods.take(selected, axis=1)
    context = [
        np.log(parts[selected].T + 1e-3) / 4 + 1,
        parts[selected].T,
        one_hop[selected].T,
        (averaging @ (averaging @ one_hop))[selected].T,
        [selected_likelihoods[part == BONE_PART_IDS].max(axis=0) for part in range(1, len(PASCAL))],
    ]
    similarity = adjacency._replace(values=np.exp(adjacency.values / -_COLOR_SCALE) + 1e-3)
    boundaries = BONE_TYPES[paired.index].searchsorted(np.arange(1, BONE_TYPE_COUNT))
    features = PriorFeatures(
        superpixels=selected,
        context=np.concatenate(context, dtype=np.float32),
        gate=gate.astype(np.float32),
        neighbor_weights=similarity.normalize_rows().select_submatrix(is_paired, is_paired),
        pairs=[block.copy() for block in np.split(pairs, boundaries, axis=1)],
        pair_superpixels=np.split(pair_superpixels, boundaries),
    )
    return features, likelihoods
