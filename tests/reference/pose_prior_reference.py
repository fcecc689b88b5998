"""A slow reference implementation of the pose prior, one superpixel and one bone at a time."""

import numpy as np

from mmbodyparse.graph import BONES, LSP_JOINTS
from mmbodyparse.graph.bones import compute_bone_segments
from mmbodyparse.structures.classes import PASCAL


def swap_sides(name):
    return name.replace("left", "*").replace("right", "left").replace("*", "right")


def compute_joint_proximities(pose, center, unit, bone):
    proximities = {
        name: np.exp(-np.linalg.norm(joint[:2] - center) / unit) * joint[2] ** 0.5
        for name, joint in zip(LSP_JOINTS, pose, strict=True)
    }
    direct, mirrored = [*proximities.values()], [proximities[swap_sides(n)] for n in LSP_JOINTS]
    if bone.part == "head":
        return np.mean([direct, mirrored], axis=0)
    return mirrored if "left" in (bone.end if bone.start == "neck" else bone.start) else direct


def compute_neighbor_weights(superpixels, index):
    """Return {adjacent superpixel: weight}."""
    labels, mask = superpixels.labels, np.pad(superpixels.labels == index, 1)
    dilated = mask[:-2, 1:-1] | mask[2:, 1:-1] | mask[1:-1, :-2] | mask[1:-1, 2:]
    neighbors = np.setdiff1d(labels[dilated], index)
    distances = np.linalg.norm(superpixels.colors[neighbors] - superpixels.colors[index], axis=1)
    weights = np.exp(-distances / 6) + 1e-3
    return dict(zip(neighbors, weights / weights.sum(), strict=True))


def compute_pair_features(superpixels, parts, pose):
    """Return {(bone index, superpixel): features} for one confident pose inside the image."""
    lines, scores, _, body_height = (values[0] for values in compute_bone_segments(pose[None]))
    unit, bone_samples = body_height / 10, []
    for bone, line in zip(BONES, lines, strict=True):
        labels = [superpixels.labels[y, x] for x, y in np.linspace(*line, 8).round().astype(int)]
        part_id = [bone.part.endswith(name) for name in PASCAL].index(True)
        bone_samples.append((part_id, parts[labels].mean(0), superpixels.colors[labels].mean(0)))
    agreement = np.average([means[part_id] for part_id, means, _ in bone_samples], weights=scores)

    features = {}
    for index, (bone, (part_id, means, color)) in enumerate(zip(BONES, bone_samples, strict=True)):
        start, end = (pose[LSP_JOINTS.index(name)] for name in (bone.start, bone.end))
        vector = complex(*(end - start)[:2]) / unit
        length = abs(vector) + 1e-3
        for m, center in enumerate(superpixels.centers):
            position = complex(*(center - start[:2])) / unit * (vector / length).conjugate()
            distance = abs(position - min(max(position.real, 0), length))
            if distance < 2:
                features[index, m] = [
                    1 - distance / 2,
                    np.exp(-2 * distance**2),
                    min(position.real, 4),
                    max(position.real - length, -4),
                    min(max(position.real / length, -1), 2),
                    abs(position.imag),
                    np.exp(-np.linalg.norm(superpixels.colors[m] - color) / 25),
                    parts[m] @ means,
                    parts[m, part_id] ** 0.5,
                    *np.sqrt([start[2], end[2], min(start[2], end[2])]),
                    min(length / 10 / bone.length, 2),
                    vector.imag / length,
                    means[part_id],
                    1 - means[0],
                    agreement,
                    np.mean(sorted(pose[:, 2])[-4:]),
                    np.log(body_height / np.sqrt(superpixels.labels.size)) / 2,
                    *compute_joint_proximities(pose, center, unit, bone),
                ]
    return features


def compute_logit_offsets(weights, features):
    """Return the offsets (R,7) of one network."""
    context = features.context.T
    pooled = np.zeros((len(context), *weights["pooled.weight"].shape[:2]))
    for bone_type, pairs in enumerate(features.pairs):
        for pair, row in zip(pairs.T, features.pair_superpixels[bone_type], strict=True):
            hidden = pair @ weights["pair.weight"][bone_type] + weights["pair.bias"][bone_type]
            output = (hidden.clip(0) @ weights["bone.weight"] + weights["bone.bias"]) * pair[0]
            pooled[row, bone_type] = np.maximum(pooled[row, bone_type], output)
    first = context @ weights["context.weight"] + weights["context.bias"]
    first = (first + np.tensordot(pooled, weights["pooled.weight"])).clip(0)
    messages = np.zeros_like(first)
    for row, column, weight in zip(*features.neighbor_weights[:3], strict=True):
        messages[row] += weight * first[column]
    second = first @ weights["hidden.weight"] + messages @ weights["neighbor.weight"]
    hidden = first + (second + weights["hidden.bias"]).clip(0)
    geodesics = np.column_stack([context[:, 28:].max(axis=1), context[:, 28:]])
    return (geodesics + hidden @ weights["output.weight"] + weights["output.bias"]) * features.gate[
        :, None
    ]
