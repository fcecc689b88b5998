"""The confidence weight of each skeleton, from the parser's probabilities under its bones."""

from typing import NamedTuple

import numpy as np

from mmbodyparse.graph.bones import BONE_PART_IDS, BoneSegments, sample_lines
from mmbodyparse.graph.superpixels import Superpixels

# Pose confidence rises linearly from 0 at agreement 0.2 to 1 at 0.45.
AGREEMENT_THRESHOLDS = (0.2, 0.45)


class PoseConfidence(NamedTuple):
    """How well N skeletons of B bones agree with the parser.

    Attributes:
        colors: (N,B,3) the mean Lab color under each bone.
        parts: (N,B,7) the mean probabilities under each bone, by Pascal part.
        bone_agreement: (N,B) the mean probability of the classes of the bone's part.
        person_agreement: (N,) the score-weighted mean agreement of the bones inside the image.
        weights: (N,) the confidence weights, from 0 to 1.
    """

    colors: np.ndarray
    parts: np.ndarray
    bone_agreement: np.ndarray
    person_agreement: np.ndarray
    weights: np.ndarray


def estimate_pose_confidence(
    superpixels: Superpixels,
    probabilities: np.ndarray,
    part_fractions: np.ndarray,
    segments: BoneSegments,
) -> PoseConfidence:
    """Compare each bone with the classes of the superpixels under it.

    Args:
        superpixels: The image's superpixels.
        probabilities: (F,C) the mean probabilities of the finest superpixels.
        part_fractions: (7,C) the fraction of each class that belongs to each Pascal part.
        segments: The people's bones.
    """
    rows, columns, is_inside = sample_lines(segments.lines, 8, superpixels.labels.shape)
    labels = superpixels.labels[rows, columns]
    means = (probabilities[labels] * is_inside[..., None]).mean(axis=2)
    bone_agreement = (means * (part_fractions[BONE_PART_IDS] > 0)).sum(axis=2)
    total_score = (is_inside.mean(axis=2) * segments.scores).sum(axis=1)
    person_agreement = (bone_agreement * segments.scores).sum(axis=1) / (total_score + 1e-9)
    return PoseConfidence(
        colors=superpixels.colors[labels].mean(axis=2),
        parts=np.einsum("nbc,kc->nbk", means, part_fractions),
        bone_agreement=bone_agreement,
        person_agreement=person_agreement,
        weights=np.interp(person_agreement, AGREEMENT_THRESHOLDS, (0, 1)),
    )
