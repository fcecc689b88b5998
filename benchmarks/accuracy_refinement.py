"""Scores refinements of one model's outputs on Pascal-Person-Part; skirts count as background."""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import apply_dense_crf, apply_guided_filter

from mmbodyparse import BodyParser
from mmbodyparse.apis import tuning
from mmbodyparse.apis.prediction_cache import CachedPrediction, cache_predictions, read_split
from mmbodyparse.graph import compute_label_map, fuse_part_maps
from mmbodyparse.structures.classes import PASCAL, ClassMapping

# Each baseline's function, initial parameters and search grid.
BASELINES = {
    "Guided filter": (
        apply_guided_filter,
        dict(radius=4, epsilon=1e-3),
        dict(radius=(1, 2, 3, 4, 6, 8, 12), epsilon=(1e-5, 1e-4, 1e-3, 1e-2, 1e-1)),
    ),
    "DenseCRF": (
        apply_dense_crf,
        dict(weight=3, xy=10, rgb=10, smoothness=3),
        dict(
            weight=(1, 2, 3, 5, 8),
            xy=(3, 5, 10, 20, 40, 80),
            rgb=(3, 5, 10, 20),
            smoothness=(0, 1, 3, 6),
        ),
    ),
}


def count_boundary_pixels(truth, predicted):
    """Return the confusion matrix of inner bands 2% of the diagonal wide (Cheng et al. 2021)."""
    window = np.ones((2 * max(round(0.02 * np.hypot(*truth.shape)), 1) + 1,) * 2, np.uint8)
    border = dict(borderType=cv2.BORDER_CONSTANT, borderValue=254)

    def extract_band(labels):
        is_boundary = cv2.erode(labels, window, **border) != cv2.dilate(labels, window, **border)
        return np.where(is_boundary, labels, len(PASCAL))

    bands = extract_band(truth), extract_band(predicted)
    return tuning.compute_confusion_matrix(*bands, len(PASCAL) + 1)


def evaluate_methods(paths, methods, mapping):
    """Return each method's (confusion matrix, boundary matrix, seconds) for every image."""
    records = {name: [] for name in methods}
    for prediction in map(CachedPrediction.from_file, paths):
        truth = mapping.map_labels(prediction.labels)
        for name, method in methods.items():
            start = time.perf_counter()
            probabilities = method(prediction)
            seconds = time.perf_counter() - start
            labels = mapping.map_labels(compute_label_map(probabilities, truth.shape))
            matrix = tuning.compute_confusion_matrix(truth, labels, len(PASCAL))
            records[name].append((matrix, count_boundary_pixels(truth, labels), seconds))
    return {name: [*map(np.array, zip(*rows, strict=True))] for name, rows in records.items()}


def print_table(results):
    """Print Markdown rows. The ± is the gain's standard deviation over bootstrap samples."""
    unrefined = results["None"][0]
    resamples = np.random.default_rng(0).integers(len(unrefined), size=(500, len(unrefined)))

    def compute_gain(matrices, indices):
        after, before = matrices[indices].sum(axis=0), unrefined[indices].sum(axis=0)
        return tuning.compute_mean_iou(after) - tuning.compute_mean_iou(before)

    print("| Refinement | mIoU | Gain | Boundary IoU | Median time |\n|---|---|---|---|---|")
    for name, (matrices, boundary_matrices, seconds) in results.items():
        counts = boundary_matrices.sum(axis=0)
        unions = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
        boundary_iou = 100 * np.mean((counts.diagonal() / unions.clip(1))[:-1])
        deviation = np.std([compute_gain(matrices, indices) for indices in resamples])
        print(
            f"| {name} | {tuning.compute_mean_iou(matrices.sum(axis=0)):.2f} "
            f"| {compute_gain(matrices, slice(None)):+.2f} ± {deviation:.2f} "
            f"| {boundary_iou:.2f} | {1000 * np.median(seconds):.0f} ms |"
        )


def shift_people(prediction):
    """Move the poses and the part maps to the right by a third of the image's width."""
    shift, part_maps = prediction.image.shape[1] / 3, prediction.part_maps
    if part_maps is not None:
        part_maps = part_maps._replace(boxes=part_maps.boxes + np.array([shift, 0, shift, 0]))
    poses = prediction.poses + np.array([shift, 0, 0])
    return prediction._replace(poses=poses, part_maps=part_maps)


def create_graph_methods(settings):
    def refine_prediction(prediction, **omitted):
        return prediction._replace(**omitted).refine_labels(settings=settings)

    def fuse_prediction(prediction):
        if prediction.part_maps is None:
            return prediction.probabilities
        weight = settings.part_weight
        return fuse_part_maps(prediction.probabilities, prediction.part_maps, weight=weight)

    return {
        "Graph without pose": partial(refine_prediction, poses=None, part_maps=None),
        "Graph with skeletons": partial(refine_prediction, part_maps=None),
        "Graph with shifted skeletons": lambda cached: refine_prediction(
            shift_people(cached), part_maps=None
        ),
        "Part map fusion, no graph": fuse_prediction,
        "Fusion, then graph with skeletons (default)": refine_prediction,
        "The same, both shifted": lambda cached: refine_prediction(shift_people(cached)),
    }


def tune_baseline(function, start, grid, paths, mapping, max_trials):
    def apply_baseline(prediction, parameters):
        return function(prediction.image, prediction.probabilities, **parameters)

    def score_baseline(parameters):
        method = partial(apply_baseline, parameters=parameters)
        return tuning.score_predictions(paths, method, mapping)

    best, _ = tuning.run_coordinate_search(score_baseline, start, grid, max_trials)
    return partial(apply_baseline, parameters=best)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", nargs="?", default="data/pascal_person_part")
    parser.add_argument("--model", default="small", help="a pretrained model or a bundle")
    parser.add_argument("--splits", nargs="+", default=["val"], help="scored together")
    parser.add_argument("--cache-dir", type=Path, default=Path("work_dirs/graph_cache"))
    parser.add_argument(
        "--baseline-trials", type=int, default=4, help="on `tune`, for each; 0 omits the baselines"
    )
    parser.add_argument(
        "--graph-trials", type=int, default=0, help="on `tune`; 0 uses the model's own settings"
    )
    parser.add_argument("--prior-weights", help="a file from tools/train_pose_prior.py")
    args = parser.parse_args()
    model = BodyParser(args.model)
    mapping = ClassMapping(model.classes, dict.fromkeys(model.classes[len(PASCAL) :], "background"))
    settings = replace(model.settings, prior_weights=args.prior_weights)

    def cache_split(split):
        samples = read_split(args.data_root, split, len(model.classes))
        return cache_predictions(model.parser, model.pose_model, samples, args.cache_dir)

    needs_tuning = args.baseline_trials or args.graph_trials
    paths = {split: cache_split(split) for split in {*args.splits, *["tune"] * bool(needs_tuning)}}
    methods = {"None": lambda prediction: prediction.probabilities}
    for name, baseline in BASELINES.items() if args.baseline_trials else ():
        methods[name] = tune_baseline(*baseline, paths["tune"], mapping, args.baseline_trials)
    if args.graph_trials:
        names = tuple(tuning.SEARCH_GRID)
        best, _ = tuning.tune_settings(paths["tune"], mapping, settings, names, args.graph_trials)
        settings = replace(settings, **best)
    scored_paths = [path for split in args.splits for path in paths[split]]
    print(f"{args.model} on {len(scored_paths)} images of {' and '.join(args.splits)}; {settings}")
    print_table(evaluate_methods(scored_paths, methods | create_graph_methods(settings), mapping))


if __name__ == "__main__":
    main()
