from dataclasses import replace

import numpy as np
import pytest
from crowds import BONES, make_crowd, make_ownership_logits, make_result

from mmbodyparse.errors import InputError
from mmbodyparse.inference.detection import Detections
from mmbodyparse.inference.people import People
from mmbodyparse.inference.tracking import PersonTracker


def make_people(crowd, indices):
    indices = list(indices)
    scores, size = np.ones(len(indices)), crowd.labels.shape
    crop_boxes = Detections.from_boxes(crowd.boxes[indices], scores, size).crop_boxes
    return replace(
        People.from_poses(crowd.poses[indices, :], crowd.labels, BONES),
        ownership_logits=make_ownership_logits(crowd, indices, crop_boxes),
        ownership_boxes=crop_boxes.astype(float),
    )


def test_identities_survive_crossing_gap_and_reordering():
    rng, tracker = np.random.default_rng(0), PersonTracker()
    for frame in range(40):
        crowd = make_crowd([(5 * frame, 0), (200 - 5 * frame, 20)])
        order = [0] if 6 <= frame < 14 else rng.permutation(2) if frame else [0, 1]
        identities = tracker.track_people(make_people(crowd, order)).identities
        assert identities[: len(order)].tolist() == [index + 1 for index in order]
    assert tracker.track_people(make_people(make_crowd([(100, 100)]), [0])).identities.tolist() == [
        3
    ]


def drop_person(crowd):
    people = make_people(crowd, [0])
    boxes, logits = np.array([[0.0, 0, 300, 200]]), np.full((1, 96, 96), 6, np.float32)
    return replace(people, ownership_boxes=boxes, ownership_logits=logits)


def add_spurious_person(crowd):
    people = make_people(crowd, [0, 1, 1])
    people.ownership_logits[1, :48] = people.ownership_logits[2, 48:] = -6
    people.poses[2, :, 1] -= 30
    return people


def swap_ownership(crowd):
    people = make_people(crowd, [0, 1])
    return replace(people, ownership_logits=-people.ownership_logits)


def scramble_pose(crowd):
    people = make_people(crowd, [0, 1])
    people.poses[1, :, :2] += 80
    return people


@pytest.mark.parametrize(
    "corrupt", [drop_person, add_spurious_person, swap_ownership, scramble_pose]
)
def test_one_wrong_frame_changes_no_identity(corrupt):
    tracker = PersonTracker()
    for frame in range(9):
        crowd = make_crowd([(frame, 0), (frame + 40, 5)])
        people = tracker.track_people(corrupt(crowd) if frame == 5 else make_people(crowd, [0, 1]))
        person_ids = make_result(crowd.labels, people).person_ids
        assert people.identities.tolist() == [1, 2]
        for identity in (1, 2):
            assert (person_ids[crowd.person_ids == identity] == identity).mean() > 0.93


def test_person_who_left_is_not_returned_and_loses_identity_after_timeout():
    tracker = PersonTracker(fps=10, track_timeout=0.5)
    present, absent = make_people(make_crowd([(0, 0)]), [0]), make_people(make_crowd([]), [])
    frames = [present] * 3 + [absent] * 5 + [present] + [absent] * 6 + [present]
    expected = [[1]] * 3 + [[]] * 5 + [[1]] + [[]] * 6 + [[2]]
    assert [tracker.track_people(people).identities.tolist() for people in frames] == expected


def test_person_who_emerges_from_another_is_confirmed_in_third_frame():
    tracker, crowd = PersonTracker(), make_crowd([(0, 0), (40, 5)])
    frames = [drop_person(crowd)] * 2 + [make_people(crowd, [0, 1])] * 3
    assert [len(tracker.track_people(people)) for people in frames] == [1, 1, 1, 1, 2]


@pytest.mark.parametrize(("speed", "max_error"), [(0, 0.9), (8, 8)])
def test_filter_reduces_jitter_and_follows_motion(speed, max_error):
    rng, tracker, errors = np.random.default_rng(0), PersonTracker(), []
    people = make_people(make_crowd([(0, 0)], scales=[3], size=(300, 300)), [0])
    for frame in range(60):
        expected = people.poses + np.array([speed * frame, 0, 0])
        noisy = expected + rng.normal(0, 1.5, expected.shape) * (1, 1, 0)
        errors.append(
            (tracker.track_people(replace(people, poses=noisy)).poses - expected)[..., :2]
        )
    assert np.sqrt(np.mean(np.square(errors[10:]))) < max_error


def test_frames_without_pose_model_and_invalid_fps():
    tracker = PersonTracker()
    tracker.track_people(make_people(make_crowd([(0, 0)]), [0]))
    assert len(tracker.track_people(People.create_empty())) == 0
    with pytest.raises(InputError, match=r"fps.*got 0"):
        PersonTracker(0)
