from pathlib import Path

import numpy as np
import pytest
from scenes import create_figure, create_probabilities

from mmbodyparse.apis import tuning
from mmbodyparse.apis.prediction_cache import CachedPrediction, cache_predictions
from mmbodyparse.graph import PartMaps, Settings
from mmbodyparse.inference.interfaces import Segmentation
from mmbodyparse.structures.classes import BODY_PARTS, PASCAL, ClassMapping


def test_mean_iou_ignores_label_255_and_absent_classes():
    truth, predicted = np.uint8([0, 0, 1, 1, 255]), np.uint8([0, 1, 1, 1, 0])
    matrix = tuning.compute_confusion_matrix(truth, predicted, 3)
    assert matrix.tolist() == [[1, 1, 0], [0, 2, 0], [0, 0, 0]]
    assert tuning.compute_mean_iou(matrix) == pytest.approx(100 * (1 / 2 + 2 / 3) / 2)


def test_coordinate_search_finds_maximum_within_trial_limit():
    points = []

    def compute_objective(point):
        points.append(point)
        return -((point["x"] - 4) ** 2) - (point["y"] - 1) ** 2

    arguments = compute_objective, dict(x=1, y=3), dict(x=range(6), y=range(6))
    assert tuning.run_coordinate_search(*arguments, 50) == (dict(x=4, y=1), 0)
    points.clear()
    assert tuning.run_coordinate_search(*arguments, 3) == (dict(x=2, y=3), -8)
    assert len(points) == 3


def test_score_applies_class_mapping():
    image, labels, pose = create_figure(0)
    probabilities = create_probabilities(np.where(labels == 0, 7, labels), 8, sigma=0.1)
    CachedPrediction(image, labels, probabilities, pose).write_file(Path("a.npz"))
    mapped, unmapped = (
        tuning.score_predictions([Path("a.npz")], lambda cached: cached.probabilities, mapping)
        for mapping in (
            ClassMapping(BODY_PARTS, dict(skirt="background")),
            ClassMapping(BODY_PARTS),
        )
    )
    assert (mapped, unmapped) == (100, 75)


def test_tuner_raises_weight_of_accurate_part_maps():
    image, labels, pose = create_figure(0)
    truth = create_probabilities(labels, sigma=0.1)
    probabilities = 0.1 * truth + 0.9 * create_probabilities(np.where(labels == 4, 6, labels))
    part_maps = PartMaps(np.array([[0, 0, 96, 96]]), truth[None])
    paths, mapping = [Path("a.npz")], ClassMapping(PASCAL)
    CachedPrediction(image, labels, probabilities, pose, part_maps).write_file(paths[0])

    def score_settings(settings):
        return tuning.score_predictions(
            paths, lambda p: p.refine_labels(settings=settings), mapping
        )

    start = Settings(part_weight=0.1, pose_weight=0)
    best, score = tuning.tune_settings(paths, mapping, start, ["part_weight"], max_trials=10)
    assert best["part_weight"] >= 0.5 and score > score_settings(start) + 10
    assert score == score_settings(Settings(**best, pose_weight=0))


class ConstantParser:
    classes, device = ("background", "head"), "cpu"

    def __init__(self, value):
        self.value, self.image_count = value, 0

    def compute_input_area(self, image):
        return image[..., 0].size

    def __call__(self, images):
        self.image_count += len(images)
        values = np.float32([self.value, 1 - self.value])[:, None, None]
        return [Segmentation(np.tile(values, image.shape[:2])) for image in images]


def test_cache_is_reused_only_for_same_model(tmp_path):
    samples = [create_figure(seed)[:2] for seed in range(3)]
    paths = cache_predictions(ConstantParser(0.25), None, samples, tmp_path)
    parser = ConstantParser(0.25)
    assert cache_predictions(parser, None, samples, tmp_path) == paths and parser.image_count == 1
    other_paths = cache_predictions(ConstantParser(0.75), None, samples, tmp_path)
    for path, value in ((paths[2], 0.25), (other_paths[2], 0.75)):
        cached = CachedPrediction.from_file(path)
        np.testing.assert_array_equal(cached.labels, samples[2][1])
        assert (cached.probabilities[0] == value).all()
