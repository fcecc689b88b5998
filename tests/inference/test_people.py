import numpy as np
import pytest
from crowds import BONES, make_crowd, make_ownership_logits

from mmbodyparse.inference.detection import Detections, DetectionSettings
from mmbodyparse.inference.people import People, compute_pose_similarity, select_people


def select_from_crowd(crowd, indices, joint_scores, learned_ownership, poses=None, **settings):
    """Run `select_people` on the figures at `indices`, whose part maps hold their row number."""
    detections = Detections.from_boxes(crowd.boxes[indices], None, crowd.labels.shape)
    poses = crowd.poses[indices] if poses is None else poses
    poses[..., 2] = np.array(joint_scores)[:, None]
    logits = make_ownership_logits(crowd, indices, detections.crop_boxes)
    part_probabilities = np.arange(len(indices))[:, None, None, None] * np.ones((7, 2, 2))
    return select_people(
        detections,
        poses,
        part_probabilities,
        logits if learned_ownership else None,
        crowd.labels,
        crowd.labels.shape,
        BONES,
        DetectionSettings(**settings),
    )


def get_input_rows(people):
    return people.part_maps.probabilities[:, 0, 0, 0].tolist()


@pytest.mark.parametrize("learned_ownership", [False, True])
def test_duplicates_and_low_scores_are_dropped(learned_ownership):
    crowd = make_crowd([(0, 0), (100, 0), (200, 0)])
    people = select_from_crowd(crowd, [0, 1, 2, 0], [0.8, 0.02, 0.7, 0.95], learned_ownership)
    assert get_input_rows(people) == [3, 2]
    assert people.identities.tolist() == [1, 2]
    np.testing.assert_allclose(people.poses[..., :2], crowd.poses[[0, 2], :, :2], atol=1e-4)
    owners = people.compute_owner_map(crowd.labels.shape)
    for owner, person_id in ((1, 1), (0, 2), (2, 3)):
        assert (owners[crowd.person_ids == person_id] == owner).mean() > 0.95


def test_duplicate_mask_is_dropped_although_its_pose_differs():
    crowd = make_crowd([(0, 0)])
    poses = np.stack([crowd.poses[0], crowd.poses[0, ::-1]])
    assert get_input_rows(select_from_crowd(crowd, [0, 0], [0.9, 0.8], True, poses)) == [0]


@pytest.mark.parametrize("learned_ownership", [False, True])
def test_large_person_precedes_small_person_with_higher_score(learned_ownership):
    crowd = make_crowd([(0, 0), (100, 0)], scales=[1, 2])
    people = select_from_crowd(crowd, [0, 1], [0.95, 0.8], learned_ownership)
    assert get_input_rows(people) == [1, 0]
    assert people.scores[0] < people.scores[1]


def test_score_combines_the_box_and_the_joints_in_view():
    crowd = make_crowd([(0, 0), (100, 0)])
    size, poses = crowd.labels.shape, crowd.poses
    poses[0, :, 2] = [0] * 6 + [0.8] * 8  # without legs
    poses[1, :, 2] = [0.2] * 12 + [1, 1]
    detections = Detections.from_boxes(crowd.boxes, np.array([0.8, 0.5]), size)
    people = select_people(detections, poses, None, None, crowd.labels, size, BONES)
    pose_score = (12 * 0.2**2 + 0.2) / (12 * 0.2 + 0.2)
    np.testing.assert_allclose(people.scores, [0.8, np.sqrt(0.5 * pose_score)], rtol=1e-5)


def test_similar_poses_with_separate_masks_are_two_people():
    crowd = make_crowd([(0, 0), (100, 0)])
    people = select_from_crowd(crowd, [0, 1], [0.9, 0.8], True, crowd.poses[[0, 0]])
    assert get_input_rows(people) == [0, 1]


def test_person_keeps_the_pixels_just_outside_a_small_box():
    crowd = make_crowd([(0, 0), (100, 0)])
    crowd.boxes[0, 3] -= 0.2 * (crowd.boxes[0, 3] - crowd.boxes[0, 1])
    people = select_from_crowd(crowd, [0], [0.9], True)
    owners = people.compute_owner_map(crowd.labels.shape)
    assert crowd.person_ids[people.part_maps.boxes[0, 3] :].any()
    assert (owners[crowd.person_ids == 1] == 1).all() and not owners[crowd.person_ids == 2].any()


def test_no_detections_give_no_people():
    crowd = make_crowd([(0, 0)])
    for people in (select_from_crowd(crowd, [], [], True), People.create_empty()):
        assert people.poses.shape == (0, 14, 3)
        assert not people.compute_owner_map((5, 7)).any()


def test_pose_similarity_has_expected_value():
    first = np.array([[[0, 0, 1], [100, 0, 1], [999, 999, 0]]], float)
    second = first + np.array([[0, 0, 0], [0, 10, -0.5], [5, 5, 0]])
    expected = (1 + 0.5 * np.exp(-0.5)) / 1.5
    assert compute_pose_similarity(first, second, 0.1)[0, 0] == pytest.approx(expected)
