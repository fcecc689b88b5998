"""Selects the graph's settings by mIoU on cached predictions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmbodyparse.graph import BoneTable, Settings, compute_label_map
from mmbodyparse.inference.host import get_thread_count
from mmbodyparse.inference.streaming import map_in_threads
from mmbodyparse.structures.classes import ClassMapping

from .prediction_cache import CachedPrediction

# The values that each setting may take, in the order in which the settings are searched.
SEARCH_GRID: dict[str, Sequence[float]] = {
    "part_weight": (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    "pose_weight": (0.0, 1.5, 2.5, 4.0, 5.0, 7.0, 9.0, 12.0, 16.0),
    "lambda_x": (0.02, 0.05, 0.12, 0.3, 0.6, 1.6, 3.0),
    "pi": (0.0, 0.1, 0.4, 1.0, 2.0),
    "bone_width": (0.5, 0.7, 1.0, 1.4, 2.0, 3.0),
    "beta": (0.0, 0.0001, 0.0003, 0.001, 0.003, 0.01),
    "psi": (0.0, 0.5, 2.0, 5.0, 20.0),
}
SETTINGS_WITHOUT_POSE = ("lambda_x", "pi", "psi")
_SCORE_TOLERANCE = 0.05  # in mIoU; the search continues past a smaller loss


def compute_confusion_matrix(truth: np.ndarray, predicted: np.ndarray, count: int) -> np.ndarray:
    """Return pixel counts (count,count), truth by row. A true id from `count` on is ignored."""
    pairs = np.bincount((truth.astype(np.intp) * count + predicted).ravel(), minlength=count**2)
    return pairs[: count**2].reshape(count, count)


def compute_mean_iou(confusion_matrix: np.ndarray) -> float:
    """Return the mIoU in percent, over the classes that occur in the truth or the prediction."""
    intersections = confusion_matrix.diagonal()
    unions = confusion_matrix.sum(axis=0) + confusion_matrix.sum(axis=1) - intersections
    return 100 * float(np.mean(intersections[unions > 0] / unions[unions > 0]))


def score_predictions(
    paths: Sequence[Path], method: Callable[[CachedPrediction], np.ndarray], mapping: ClassMapping
) -> float:
    """Score a refinement on cached predictions.

    Args:
        paths: Files from `cache_predictions`.
        method: Maps a prediction to probabilities (C,h,w). It is called from several threads.
        mapping: Applied to the predicted and the true labels.

    Returns:
        The mIoU in percent.
    """

    def count_pixels(path: Path) -> np.ndarray:
        prediction = CachedPrediction.from_file(path)
        labels = compute_label_map(method(prediction), prediction.labels.shape)
        return compute_confusion_matrix(
            mapping.map_labels(prediction.labels), mapping.map_labels(labels), len(mapping.classes)
        )

    return compute_mean_iou(np.sum([*map_in_threads(count_pixels, paths, get_thread_count())], 0))


def run_coordinate_search(
    objective: Callable[[dict], float], start: dict, grid: Mapping[str, Sequence], max_trials: int
) -> tuple[dict, float]:
    """Maximize `objective` by moving one parameter at a time along its grid until that loses.

    Args:
        objective: Maps parameter values to a score. Each evaluation is printed.
        start: The initial value of each parameter.
        grid: The ascending values of each parameter.
        max_trials: The most evaluations; `start` is always evaluated.

    Returns:
        The best parameters and their score.
    """
    scores: dict[tuple, float] = {}

    def evaluate(point: dict) -> float:
        key = tuple(point.items())
        if key not in scores and len(scores) < max(max_trials, 1):
            scores[key] = objective(point)
            print(f"{scores[key]:.2f}  {point}", flush=True)
        return scores.get(key, -np.inf)

    best, has_improved = start, True
    while has_improved:
        has_improved = False
        for name, values in grid.items():
            lower = [value for value in reversed(values) if value < best[name]]
            higher = [value for value in values if value > best[name]]
            for direction in (lower, higher):
                for value in direction:
                    best_score, score = evaluate(best), evaluate({**best, name: value})
                    if score < best_score - _SCORE_TOLERANCE:
                        break
                    if score > best_score:
                        best, has_improved = {**best, name: value}, True
    return best, evaluate(best)


def tune_settings(
    paths: Sequence[Path],
    mapping: ClassMapping,
    start: Settings,
    names: Sequence[str],
    max_trials: int,
) -> tuple[dict, float]:
    """Search for the graph settings with the highest mIoU.

    Args:
        paths: Files from `cache_predictions`.
        mapping: From the parser's classes, whose names give the bone table, to the scored ones.
        start: The initial settings.
        names: The keys of `SEARCH_GRID` to search.
        max_trials: The most settings to evaluate.

    Returns:
        The best value of each of `names`, and their mIoU.
    """
    bones = BoneTable.from_names(mapping.source_classes)

    def score_settings(values: dict) -> float:
        options = dict(bones=bones, settings=replace(start, **values))
        return score_predictions(
            paths, lambda prediction: prediction.refine_labels(**options), mapping
        )

    grid = {name: SEARCH_GRID[name] for name in names}
    initial = {name: getattr(start, name) for name in names}
    return run_coordinate_search(score_settings, initial, grid, max_trials)
