"""AP^p (Li et al. 2017, MHP) and AP^r (Gong et al. 2018, CIHP) of instance-level parsing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

IOU_THRESHOLDS = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Matches:
    """The P predictions of one image, matched to its ground truth.

    Attributes:
        scores: (P,).
        is_correct: (P,T) at each of `IOU_THRESHOLDS`.
        truth_count: The number of true instances.
    """

    scores: np.ndarray
    is_correct: np.ndarray
    truth_count: int


def _match_greedily(ious: np.ndarray, scores: np.ndarray) -> Matches:
    """Apply PASCAL VOC's rule to `ious` (P,G): a prediction can match only its best truth."""
    is_correct = np.zeros((len(scores), len(IOU_THRESHOLDS)), bool)
    is_taken = np.zeros((ious.shape[1], len(IOU_THRESHOLDS)), bool)
    for index in np.argsort(-scores, kind="stable") if ious.size else ():
        best = ious[index].argmax()
        is_correct[index] = (ious[index, best] > IOU_THRESHOLDS) & ~is_taken[best]
        is_taken[best] |= is_correct[index]
    return Matches(scores, is_correct, ious.shape[1])


def match_instances(
    labels: np.ndarray,
    person_ids: np.ndarray,
    scores: np.ndarray,
    true_labels: np.ndarray,
    true_person_ids: np.ndarray,
    num_classes: int,
) -> list[Matches]:
    """Match the people of one image, and the parts of each class.

    A part is the pixels of one class and one person, and has that person's score. The IoU of two
    people is the mean over the classes that either has and, as in MHP's code, the background.

    Args:
        labels: (H,W) predicted class ids.
        person_ids: (H,W) 1 + the index into `scores` of each pixel's person, or 0.
        scores: (N,).
        true_labels: (H,W). Pixels with an id of `num_classes` or more are ignored.
        true_person_ids: (H,W) any positive id for each person, or 0.
        num_classes: C, with the background as class 0.

    Returns:
        C matches: of whole people at index 0, then of the parts of each class.
    """
    is_valid = true_labels < num_classes
    labels, true_labels = labels[is_valid].astype(np.intp), true_labels[is_valid].astype(np.intp)
    predicted, true = person_ids[is_valid] * (labels > 0), true_person_ids[is_valid]
    true_values, true = np.unique(np.append(0, true * (true_labels > 0)), return_inverse=True)
    true, counts = true[1:], (len(scores) + 1, len(true_values))

    def count_pixels(indices: tuple[np.ndarray, ...], shape: tuple[int, ...]) -> np.ndarray:
        flat_indices = np.ravel_multi_index(indices, shape)
        return np.bincount(flat_indices, minlength=np.prod(shape)).reshape(shape)

    # (N,C), (G,C) and (N,G,C). Class 0 of the last holds the pixels whose classes differ.
    areas = count_pixels((predicted, labels), (counts[0], num_classes))[1:]
    true_areas = count_pixels((true, true_labels), (counts[1], num_classes))[1:]
    shared_labels = labels * (labels == true_labels)
    intersections = count_pixels((predicted, true, shared_labels), (*counts, num_classes))[1:, 1:]
    unions = areas[:, None] + true_areas - intersections
    # A person's background is every pixel that is not theirs.
    body_intersections = intersections.sum(axis=2)
    body_unions = areas.sum(axis=1)[:, None] + true_areas.sum(axis=1) - body_intersections
    intersections[..., 0] = len(labels) - body_unions
    unions[..., 0] = len(labels) - body_intersections
    ious = intersections / unions.clip(1)
    matches = [_match_greedily(ious.sum(axis=2) / (unions > 0).sum(axis=2).clip(1), scores)]
    for class_id in range(1, num_classes):
        rows, columns = areas[:, class_id] > 0, true_areas[:, class_id] > 0
        matches.append(_match_greedily(ious[rows][:, columns, class_id], scores[rows]))
    return matches


def compute_average_precision(matches: Sequence[Matches]) -> np.ndarray:
    """Return (T,): the area under the interpolated precision-recall curve at each threshold."""
    order = np.argsort(-np.concatenate([match.scores for match in matches]), kind="stable")
    is_correct = np.concatenate([match.is_correct for match in matches])[order]
    precisions = is_correct.cumsum(axis=0) / np.arange(1, len(order) + 1)[:, None]
    envelope = np.maximum.accumulate(precisions[::-1], axis=0)[::-1]
    return (envelope * is_correct).sum(axis=0) / sum(match.truth_count for match in matches)


def compute_instance_parsing_metrics(image_matches: Sequence[list[Matches]]) -> dict[str, float]:
    """Return AP^p and AP^r in percent, from the output of `match_instances` for each image.

    "50" is at the IoU threshold 0.5, and "vol" is the mean over 0.1 to 0.9. AP^r is the mean over
    the classes that have a true instance. With no true person, all are NaN.
    """
    precisions = [
        compute_average_precision(matches)
        for matches in zip(*image_matches, strict=True)
        if any(match.truth_count for match in matches)
    ] or [np.full(len(IOU_THRESHOLDS), np.nan)] * 2
    metrics: dict[str, float] = {}
    for name, values in (("APp", precisions[0]), ("APr", np.mean(precisions[1:], axis=0))):
        metrics |= {f"{name}50": values[4], f"{name}_vol": values.mean()}
    return {name: round(100 * float(value), 2) for name, value in metrics.items()}
