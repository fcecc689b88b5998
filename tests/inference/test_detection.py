import cv2
import numpy as np
import people_reference
import pytest
from crowds import BONES, make_crowd

from mmbodyparse.errors import InputError
from mmbodyparse.graph import BoneTable
from mmbodyparse.inference import detection
from mmbodyparse.inference.detection import DetectionSettings, detect_people, merge_candidates


def detect_from_labels(labels, bones=BONES, **settings):
    boxes = detect_people(labels, labels.shape, bones, None, DetectionSettings(**settings)).boxes
    return boxes[np.argsort(boxes[:, 0])]


@pytest.mark.parametrize("seed", range(5))
def test_merge_candidates_matches_reference(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 60, (4, 2))
    boxes = np.hstack([corners, corners + 50])[rng.integers(4, size=80)] + rng.normal(0, 4, (80, 4))
    candidates = np.column_stack([boxes, rng.uniform(0.1, 1, 80)])
    expected = people_reference.merge_candidates(
        candidates, detection._NMS_IOU, detection._VOTING_IOU
    )
    np.testing.assert_allclose(merge_candidates(candidates, 80), expected)
    np.testing.assert_allclose(merge_candidates(rng.permutation(candidates), 2), expected[:2])


def test_candidates_are_thresholded_clipped_and_given_a_margin():
    candidates = np.array([
        [100, 50, 150, 150, 0.9],
        [-20, 150, 30, 260, 0.8],
        [200, 50, 250, 150, 0.01],
        [400, 0, 450, 90, 0.9],  # outside the image
        [50, 50, 40, 90, 0.9],  # negative width
        [np.nan, 50, 90, 90, 0.9],
    ])  # fmt: skip
    detections = detect_people(np.zeros((20, 30), np.uint8), (200, 300), BONES, candidates)
    np.testing.assert_allclose(detections.boxes, [[100, 50, 150, 150], [0, 150, 30, 200]])
    np.testing.assert_allclose(detections.scores, [0.9, 0.8])
    assert detections.crop_boxes.tolist() == [[92, 42, 158, 158], [0, 146, 34, 200]]


@pytest.mark.parametrize("seed", range(5))
def test_extend_boxes_matches_reference(seed):
    rng = np.random.default_rng(seed)
    labels, starts = rng.uniform(size=(30, 40)) < 0.1, rng.uniform(0, 50, (3, 2))
    boxes = np.hstack([starts, starts + rng.uniform(15, 40, (3, 2))])
    expected = people_reference.extend_boxes(boxes, labels, (90, 80), detection._MAX_EXTENSION)
    assert (expected != boxes).any()
    np.testing.assert_allclose(detection.extend_boxes(boxes, labels, (90, 80)), expected)


def test_box_extends_over_cut_off_legs_but_not_over_a_distant_person():
    crowd = make_crowd([(0, 0), (100, 0)])
    candidate = np.append(crowd.boxes[0], 0.9)
    candidate[3] -= 0.15 * (candidate[3] - candidate[1])
    boxes = detect_people(crowd.labels, crowd.labels.shape, BONES, candidate[None]).boxes
    np.testing.assert_allclose(boxes, crowd.boxes[:1], atol=2)


def test_labels_separate_people_who_hold_hands():
    crowd = make_crowd([(0, 0), (62, 0)], size=(96, 160))
    assert cv2.connectedComponents(crowd.labels)[0] == 2
    np.testing.assert_allclose(detect_from_labels(crowd.labels), crowd.boxes, atol=6)


def test_labels_give_boxes_without_heads_or_known_classes():
    crowd = make_crowd([(0, 0), (100, 50)])
    headless = np.where(crowd.labels == 1, 2, crowd.labels)
    np.testing.assert_allclose(detect_from_labels(headless), crowd.boxes, atol=3)
    boxes = detect_from_labels(crowd.labels, BoneTable({}, 7))
    np.testing.assert_allclose(boxes, crowd.boxes, atol=3)


def test_skirt_joins_torso_and_legs():
    crowd = make_crowd([(0, 0)], size=(96, 96))
    crowd.labels[48:74][crowd.labels[48:74] > 0] = 7
    np.testing.assert_allclose(detect_from_labels(crowd.labels), crowd.boxes, atol=1)


def test_limits_keep_the_largest_regions():
    crowd = make_crowd([(0, 0), (100, 0)], scales=[1, 2])
    for settings in (dict(max_people=1), dict(min_size=0.5)):
        boxes = detect_from_labels(crowd.labels, **settings)
        np.testing.assert_allclose(boxes, crowd.boxes[1:], atol=3)


@pytest.mark.parametrize("candidates", [None, np.zeros((0, 5))])
def test_background_has_no_detections(candidates):
    detections = detect_people(np.zeros((1, 1), np.uint8), (1, 1), BONES, candidates)
    assert detections.crop_boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("name", "value"), [("min_score", 35), ("min_size", -1), ("max_people", 1.5)]
)
def test_invalid_setting_is_named(name, value):
    with pytest.raises(InputError, match=f"{name}.*{value}"):
        DetectionSettings(**{name: value})
