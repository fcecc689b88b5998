import numpy as np
import pytest

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import BODY_PARTS, PASCAL, ClassMapping, find_flip_pairs
from mmbodyparse.structures.names import find_flip_indices, mirror_name, split_side
from mmbodyparse.structures.skeletons import (
    COCO_JOINTS,
    LSP_FLIP_INDICES,
    LSP_JOINTS,
    LSP_LINKS,
    LSP_SIGMAS,
    SKELETONS,
    convert_to_lsp,
)


@pytest.mark.parametrize(
    ("name", "side", "base_name", "mirrored"),
    [
        ("Left-arm", "left", "arm", "right_arm"),
        ("upperLegR", "right", "upper_leg", "upper_leg_l"),
        ("bright_light", None, "bright_light", "bright_light"),
    ],
)
def test_side_is_a_whole_word(name, side, base_name, mirrored):
    assert split_side(name) == (side, base_name)
    assert mirror_name(name) == mirrored


def test_flip_pairs_need_both_sides():
    names = ["background", "Right shoe", "left_arm", "left-shoe", "left shoe"]
    assert find_flip_indices(names) == [0, 3, 2, 1, 4]
    assert find_flip_pairs(names) == [(3, 1)]


def test_lsp_metadata_is_symmetric_tree():
    assert LSP_FLIP_INDICES == (5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6, 12, 13)
    assert tuple(np.take(LSP_SIGMAS, LSP_FLIP_INDICES)) == LSP_SIGMAS
    assert set(map(tuple, np.take(LSP_FLIP_INDICES, LSP_LINKS))) == set(LSP_LINKS)
    assert sorted(child for _, child in LSP_LINKS) == [*range(12), LSP_JOINTS.index("head_top")]


@pytest.mark.parametrize(
    ("skeleton", "indices"),
    [
        ("mpii", [*range(6), *range(10, 16), 8, 9]),
        ("aic", [8, 7, 6, 9, 10, 11, 2, 1, 0, 3, 4, 5, 13, 12]),
        ("crowdpose", [11, 9, 7, 6, 8, 10, 5, 3, 1, 0, 2, 4, 13, 12]),
    ],
)
def test_conversion_reorders_joints(skeleton, indices):
    poses = np.random.default_rng(0).random((2, len(SKELETONS[skeleton]), 3))
    np.testing.assert_array_equal(convert_to_lsp(poses, skeleton), poses[:, indices])


def test_conversion_estimates_neck_and_head_top():
    poses = np.zeros((1, 17, 3))
    poses[0, 0], poses[0, 5], poses[0, 6] = (50, 20, 1), (60, 40, 0.5), (40, 40, 1)
    poses[0, COCO_JOINTS.index("right_ankle")] = (1, 2, 0.9)
    expected = [(1, 2, 0.9), (50, 34, 0.5), (50, 9, 0.5)]
    np.testing.assert_allclose(convert_to_lsp(poses, "coco")[0, [0, 12, 13]], expected)


@pytest.mark.parametrize(
    ("class_map", "classes", "target_ids"),
    [
        (None, "abcd", [0, 1, 2, 3]),
        (dict(b="D"), "acd", [0, 2, 1, 2]),
        (dict(b="x", d="x"), "axc", [0, 1, 2, 1]),
        (dict(b="c", c="d"), "acd", [0, 1, 2, 2]),
    ],
)
def test_class_mapping_merges_labels_and_probabilities(class_map, classes, target_ids):
    mapping = ClassMapping(tuple("abcd"), class_map)
    assert mapping.classes == tuple(classes)
    assert mapping.map_labels([0, 1, 2, 3, 255]).tolist() == [*target_ids, 255]
    probabilities = np.random.default_rng(0).dirichlet(np.ones(4), 5)
    expected = probabilities @ np.eye(len(classes))[target_ids]
    np.testing.assert_allclose(mapping.map_probabilities(probabilities, axis=1), expected)
    np.testing.assert_allclose(mapping.map_probabilities(probabilities.T), expected.T)


def test_class_mapping_rejects_unknown_class():
    assert ClassMapping(BODY_PARTS, dict(skirt="background")).classes == PASCAL
    with pytest.raises(InputError, match="unknown class 'skirt'"):
        ClassMapping(PASCAL, dict(skirt="background"))
