from dataclasses import replace

import numpy as np
import pytest
from crowds import BONES, make_crowd, make_result

from mmbodyparse.errors import InputError
from mmbodyparse.graph import BoneTable, PartMaps
from mmbodyparse.inference.people import People


@pytest.fixture
def crowd():
    crowd = make_crowd([(0, 0), (100, 0)], scales=[1, 2])
    crowd.people = People.from_poses(crowd.poses, crowd.labels, BONES)
    return crowd


def test_masks_select_parts_and_people(crowd):
    crowd.labels[50:60][crowd.labels[50:60] == 5] = 7  # a skirt
    result = make_result(crowd.labels, replace(crowd.people, identities=np.array([300, 4])))
    np.testing.assert_array_equal(result.mask(), crowd.labels > 0)
    np.testing.assert_array_equal(result.mask("Upper arm", "head"), np.isin(crowd.labels, (1, 3)))
    np.testing.assert_array_equal(result.mask(person=300), crowd.person_ids == 1)
    expected = (crowd.person_ids == 2) & (crowd.labels == 1)
    np.testing.assert_array_equal(result.mask("head", person=result.identities[1]), expected)
    np.testing.assert_array_equal(result.boxes, crowd.boxes)


def test_side_is_the_persons_own(crowd):
    result = make_result(crowd.labels, crowd.people)
    for side, side_id in (("left", 1), ("right", 2)):
        np.testing.assert_array_equal(result.mask(side=side), crowd.sides == side_id)
    expected = (crowd.sides == 1) & (crowd.labels == 4) & (crowd.person_ids == 2)
    np.testing.assert_array_equal(result.mask("lower_arm", side="left", person=2), expected)
    # The same pixels, of people who face away from the camera.
    mirrored = crowd.poses[:, [5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6, 12, 13]]
    result = make_result(crowd.labels, People.from_poses(mirrored, crowd.labels, BONES))
    np.testing.assert_array_equal(result.mask(side="left"), crowd.sides == 2)


def test_sided_classes_keep_their_side(crowd):
    classes = ("background", "upper_clothes", "left_arm", "right_arm")
    labels = np.array([0, 0, 1, 2, 2, 0, 0], np.uint8)[crowd.labels]
    people = People.from_poses(crowd.poses, labels, BoneTable.from_names(classes))
    result = make_result(labels, people, classes=classes)
    np.testing.assert_array_equal(result.mask("left_arm", "right_arm", side="left"), labels == 2)
    assert not result.mask("left_arm", side="right").any()


def test_outputs_are_scaled_to_the_input_size(crowd):
    part_maps = PartMaps(crowd.boxes, np.full((2, 7, 2, 2), 1 / 7))
    result = make_result(crowd.labels, replace(crowd.people, part_maps=part_maps), (600, 900))
    np.testing.assert_allclose(result.poses[..., :2], 3 * crowd.poses[..., :2] + 1)
    np.testing.assert_allclose(result.boxes, 3 * crowd.boxes, atol=1)
    np.testing.assert_allclose(result.part_maps.boxes, 3 * crowd.boxes)
    np.testing.assert_array_equal(result.person_ids[1::3, 1::3], crowd.person_ids)
    np.testing.assert_array_equal(result.person_ids > 0, result.mask())
    np.testing.assert_array_equal(result.probabilities.argmax(axis=0)[1::3, 1::3], crowd.labels)


def test_result_without_people_has_parts_only(crowd):
    result = make_result(crowd.labels, People.create_empty())
    assert (result.boxes.shape, result.scores.shape, result.poses.shape) == (
        (0, 4),
        (0,),
        (0, 14, 3),
    )
    assert result.mask("head").any()
    assert not result.person_ids.any()
    assert not result.mask("lower_arm", side="left").any()


@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        (["tail"], {}, "'tail'.*'head'"),
        (["lower_arm"], dict(side="port"), "side.*'port'"),
        (["head"], dict(side="left"), "limb.*'lower_arm'"),
        ([], dict(person=0), r"\[1, 2\]; got 0"),
    ],
)
def test_invalid_selection_is_named(crowd, parts, options, message):
    with pytest.raises(InputError, match=message):
        make_result(crowd.labels, crowd.people).mask(*parts, **options)
