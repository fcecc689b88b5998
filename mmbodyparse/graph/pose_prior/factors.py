"""Conversion of the parts' logit offsets to likelihood factors of the parser's classes."""

import numpy as np

from mmbodyparse.graph.bones import (
    BONE_FLIP_INDICES,
    BONE_PART_IDS,
    BONES,
    LEG_IDS,
    SKIRT_ID,
    BoneTable,
)
from mmbodyparse.graph.settings import Settings
from mmbodyparse.graph.superpixels import Superpixels

from .features import extract_features
from .network import compute_logit_offsets, load_weights

_TRAINING_POSE_WEIGHT = 5.0  # the `pose_weight` that applies the offsets unscaled
_MAX_OFFSET = 20.0  # keeps the factors well inside the range of float32


def compute_class_fractions(table: BoneTable) -> tuple[np.ndarray, np.ndarray]:
    """Divide each class equally among its Pascal parts, and each part's share among its bones.

    A class without a bone is background. That includes a skirt, as in the prior's training labels.

    Returns:
        The fractions by part (7,C) and by bone (B,C).
    """
    bone_counts = (np.arange(SKIRT_ID)[:, None] == BONE_PART_IDS) @ table.bone_classes.astype(float)
    bone_counts[0] = ~table.bone_classes.any(axis=0)
    part_fractions = (bone_counts > 0) / (bone_counts > 0).sum(axis=0)
    per_bone = part_fractions / np.maximum(bone_counts, 1)
    return part_fractions, table.bone_classes * per_bone[BONE_PART_IDS]


def compute_pose_prior(
    superpixels: Superpixels,
    probabilities: np.ndarray,
    poses: np.ndarray,
    table: BoneTable,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the factors by which the poses multiply the parser's probabilities.

    Args:
        superpixels: The image's superpixels.
        probabilities: (F,C) the mean probabilities of the finest superpixels.
        poses: (N,14,3) in LSP order.
        table: The classes of each part.
        settings: The graph's parameters.

    Returns:
        The factors (F,C) float32, which are 1 far from every confident skeleton, and the geodesic
        likelihoods (B,F).
    """
    factors = np.ones(probabilities.shape, np.float32)
    if len(poses) == 0 or not table.bone_classes.any():
        return factors, np.zeros((len(BONES), len(probabilities)))
    part_fractions, bone_fractions = compute_class_fractions(table)
    features, likelihoods = extract_features(
        superpixels, probabilities, part_fractions, poses, settings
    )
    offsets = compute_logit_offsets(features, load_weights(settings.prior_weights))
    offsets = (offsets - offsets[0]) * (settings.pose_weight / _TRAINING_POSE_WEIGHT)
    # A class of n parts says little about the part, so their mean offset is scaled by 1/n.
    class_offsets = np.einsum("kc,kr->cr", part_fractions**2, offsets)
    # The offsets have no side. These factors favor the side of the nearer bone, and average to 1
    # for a class that both sides allow.
    selected = likelihoods.take(features.superpixels, axis=1)
    margins = settings.pose_weight * (selected - selected[BONE_FLIP_INDICES])
    side_factors = np.einsum("bc,br->cr", bone_fractions, 1 + np.tanh(margins / 2) + 1e-9)
    class_factors = np.exp(class_offsets.clip(-_MAX_OFFSET, _MAX_OFFSET))
    class_factors *= side_factors + part_fractions[0, :, None]
    # A skirt lies where the prior expects legs or background, and must lose to neither.
    is_skirt = table.part_classes[SKIRT_ID] & ~table.bone_classes.any(axis=0)
    leg_factors = class_factors[table.part_classes[LEG_IDS].any(axis=0)]
    class_factors[is_skirt] = leg_factors.max(axis=0, initial=1)
    factors[features.superpixels] = class_factors.T
    return factors, likelihoods
