import numpy as np
import pytest
from pose_prior_reference import swap_sides

from mmbodyparse.errors import InputError
from mmbodyparse.graph import BONES, BoneTable
from mmbodyparse.graph.bones import BONE_FLIP_INDICES
from mmbodyparse.structures.classes import BODY_PARTS, CLASS_LISTS

ARMS = {"left_upper_arm", "left_lower_arm", "right_upper_arm", "right_lower_arm"}
LEGS = {"left_upper_leg", "left_lower_leg", "right_upper_leg", "right_lower_leg"}


@pytest.mark.parametrize(
    ("name", "expected_parts"),
    [
        ("legs", LEGS),
        ("Arms", ARMS),
        ("skirt", LEGS),
        ("upperArms", {"left_upper_arm", "right_upper_arm"}),
        ("Left-arm", {"left_upper_arm", "left_lower_arm"}),
        ("hand_r", {"right_lower_arm"}),
        ("feet", {"left_lower_leg", "right_lower_leg"}),
        ("dress shoes", {"left_lower_leg", "right_lower_leg"}),
        ("watches", {"left_lower_arm", "right_lower_arm"}),
        ("left_ear", {"head"}),
        ("sunglasses", {"head"}),
        ("T-Shirt", {"torso", *ARMS}),
        ("jeans", {"torso", *LEGS}),
        ("dress", {"torso", *ARMS, *LEGS}),
        ("long_sleeve_dresses", {"torso", *ARMS, *LEGS}),
        ("skin", {"head", "torso", *ARMS, *LEGS}),
        *((name, set()) for name in ("null", "hand bag", "armchair", "counter top", "", "left")),
    ],
)
def test_class_name_selects_bones(name, expected_parts):
    allowed = BoneTable.from_names(["background", name]).allowed_classes
    assert not allowed[:, 0].any()
    assert {BONES[index].part for index in np.flatnonzero(allowed[:, 1])} == expected_parts


@pytest.mark.parametrize("name", CLASS_LISTS)
def test_preset_covers_every_bone_and_body_class(name):
    classes = CLASS_LISTS[name]
    table = BoneTable.from_spec(name, len(classes))
    assert table.allowed_classes.any(axis=1).all() and table.head_classes.any()
    assert set(np.array(classes)[~table.allowed_classes.any(axis=0)]) <= {"background", "bag"}


def test_pascal_preset_accepts_skirt_class():
    table = BoneTable.from_spec("pascal", 8)
    np.testing.assert_array_equal(table.part_classes, np.eye(8))
    neighbors = np.array(BODY_PARTS)[table.class_adjacency[7]]
    assert neighbors.tolist() == ["torso", "upper_leg", "lower_leg", "skirt"]


def test_description_lists_classes_by_part():
    table = BoneTable.from_names(["background", "hat", "hair", "legs", "bag"])
    expected = "head: hat, hair; upper_leg: legs; lower_leg: legs; no bone: background, bag"
    assert table.describe_bones() == expected
    assert BoneTable({"torso": [1]}, 2).describe_bones() == "torso: 1; no bone: 0"


@pytest.mark.parametrize(
    ("bones", "message"),
    [
        ("coco", "must be one of"),
        ([1, 2], "must be one of"),
        ("lip", "is for 20 classes"),
        ({"tail": [1]}, "unknown parts"),
        ({"head": [7]}, "from 0 to 6"),
        ({"head": 1}, "must list class ids"),
    ],
)
def test_invalid_bones_raise(bones, message):
    with pytest.raises(InputError, match=message):
        BoneTable.from_spec(bones, 7)


def test_flip_indices_give_mirrored_bones():
    for bone, index in zip(BONES, BONE_FLIP_INDICES, strict=True):
        assert BONES[index][:3] == tuple(map(swap_sides, bone[:3]))
