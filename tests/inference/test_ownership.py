import numpy as np
import people_reference
import pytest
from crowds import BONES, make_crowd

from mmbodyparse.inference import ownership
from mmbodyparse.inference.people import People


@pytest.mark.parametrize("seed", range(3))
def test_owner_map_matches_reference(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-10, 30, (5, 2))
    boxes = np.hstack([corners, corners + rng.uniform(5, 30, (5, 2))])
    boxes[0] += 100  # outside the image
    logits = rng.normal(-1, 4, (5, 6, 4)).astype(np.float32)
    expected = people_reference.compute_owner_map(
        logits, boxes, (30, 40), ownership._MIN_OWNER_LOGIT
    )
    # OpenCV quantizes its interpolation weights, which can change a near tie.
    assert (ownership.compute_owner_map(logits, boxes, (30, 40)) == expected).mean() > 0.99


def test_skeletons_assign_overlapping_people():
    crowd = make_crowd([(0, 0), (36, 4)])
    owners = People.from_poses(crowd.poses, crowd.labels, BONES).compute_owner_map((200, 300))
    assert (owners == crowd.person_ids)[crowd.labels > 0].mean() > 0.95


def test_skeleton_ownership_is_independent_of_label_resolution():
    crowd = make_crowd([(0, 0), (70, 40)], scales=[2, 1.5])
    people = People.from_poses(crowd.poses, crowd.labels[::2, ::2], BONES, (200, 300))
    assert (people.compute_owner_map((200, 300)) == crowd.person_ids)[
        crowd.labels > 0
    ].mean() > 0.93


def test_skeleton_without_confident_bones_owns_nothing():
    crowd = make_crowd([(0, 0)])
    people = People.from_poses(crowd.poses * (1, 1, 0), crowd.labels, BONES)
    assert not people.compute_owner_map((200, 300)).any()
