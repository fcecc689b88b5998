import numpy as np
import pose_prior_reference as reference
import pytest
from safetensors.numpy import load_file, save_file
from scenes import create_figure, create_probabilities

from mmbodyparse.errors import InputError
from mmbodyparse.graph import BoneTable, Settings, build_graph, refine
from mmbodyparse.graph.bones import BONE_TYPES
from mmbodyparse.graph.pose_prior import network
from mmbodyparse.graph.pose_prior.factors import compute_class_fractions
from mmbodyparse.graph.pose_prior.features import CONTEXT_FEATURES, extract_features
from mmbodyparse.structures.classes import CLASS_LISTS, LIP, PASCAL
from mmbodyparse.structures.skeletons import LSP_FLIP_INDICES, LSP_JOINTS


def create_scene(seed):
    image, labels, pose = create_figure(seed, scale_factor=2)
    pose[..., 2] = np.random.default_rng(seed).uniform(0.2, 1, 14)
    return image, create_probabilities(labels), pose


@pytest.mark.parametrize("seed", range(3))
def test_features_and_offsets_match_reference(seed):
    image, probabilities, pose = create_scene(seed)
    settings = Settings(superpixels=(300, 100))
    superpixels = build_graph(image, probabilities, settings=settings).superpixels
    parts = superpixels.compute_means(probabilities)
    features, _ = extract_features(superpixels, parts, np.eye(7), pose, settings)
    expected = reference.compute_pair_features(superpixels, parts, pose[0])
    for bone_type, pairs in enumerate(features.pairs):
        keys = sorted(key for key in expected if BONE_TYPES[key[0]] == bone_type)
        paired = features.superpixels[features.pair_superpixels[bone_type]]
        assert paired.tolist() == [superpixel for _, superpixel in keys]
        np.testing.assert_allclose(pairs.T, [expected[key] for key in keys], atol=1e-4)
    neighbor_weights = features.neighbor_weights @ np.eye(len(features.superpixels))
    context = dict(zip(CONTEXT_FEATURES, features.context, strict=True))
    for row, index in enumerate(features.superpixels):
        weights = reference.compute_neighbor_weights(superpixels, index)
        expected_row = [weights.get(other, 0) for other in features.superpixels]
        np.testing.assert_allclose(neighbor_weights[row], expected_row, atol=1e-5)
        assert context["probability_torso"][row] == pytest.approx(parts[index, 2])
        assert context["one_hop_mean_head"][row] == pytest.approx(parts[[*weights], 1].mean(), 1e-5)
    ensemble = network.load_weights()
    offsets = np.mean([reference.compute_logit_offsets(member, features) for member in ensemble], 0)
    np.testing.assert_allclose(
        network.compute_logit_offsets(features, ensemble).T, offsets, atol=1e-4
    )


def test_pose_corrects_confused_limb():
    image, labels, pose = create_figure(0, scale_factor=3)
    probabilities, is_arm = create_probabilities(labels), labels == 4
    probabilities[:, is_arm] = np.array([0, 0, 0, 0, 0.45, 0, 0.55])[:, None]
    assert (refine(image, probabilities).argmax(0)[is_arm] == 4).mean() < 0.2
    assert (refine(image, probabilities, pose).argmax(0)[is_arm] == 4).mean() > 0.8


def test_missed_person_and_misplaced_skeleton_change_no_labels():
    (left_image, left, pose), (right_image, right, _) = create_figure(1, 2), create_figure(2, 2)
    inputs = np.hstack([left_image, right_image]), create_probabilities(np.hstack([left, right]))
    expected = refine(*inputs).argmax(0)
    assert (refine(*inputs, pose).argmax(0) == expected)[:, 200:].mean() > 0.9995
    assert (refine(*inputs, pose + np.array([128, 0, 0])).argmax(0) == expected).mean() > 0.999


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("competitor", [0, 5, 6])
def test_skirt_loses_to_neither_legs_nor_background(seed, competitor):
    image, labels, pose = create_figure(seed, scale_factor=2)
    probabilities, is_skirt = create_probabilities(labels, 8), labels >= 5
    probabilities[:, is_skirt] = (0.45 * np.eye(8)[competitor] + 0.55 * np.eye(8)[7])[:, None]
    graph = build_graph(image, probabilities, pose)
    assert np.abs(np.log(graph.factors[:, 5:7])).max() > 0.5
    assert (graph.factors[:, 7:] >= graph.factors[:, [0, 5, 6]] * (1 - 1e-6)).all()
    without_pose = (refine(image, probabilities).argmax(0)[is_skirt] == 7).mean()
    assert (graph.posterior().argmax(0)[is_skirt] == 7).mean() > without_pose - 0.03


def test_skirt_is_background_to_the_network():
    image, labels, pose = create_figure(0, scale_factor=2)
    probabilities = create_probabilities(np.where(labels == 5, 7, labels), 8)
    merged = np.concatenate([probabilities[:1] + probabilities[7:], probabilities[1:7]])
    factors = build_graph(image, probabilities, pose).factors
    np.testing.assert_allclose(factors[:, :7], build_graph(image, merged, pose).factors, rtol=1e-3)


def test_pose_selects_side_and_keeps_sleeve():
    image, parts, pose = create_figure(0, scale_factor=3)
    names = ["background", "face", "upper_clothes", "coat", "left_arm", "pants", "pants"]
    probabilities = create_probabilities(np.array([LIP.index(name) for name in names])[parts], 20)
    probabilities[14:16] = probabilities[14:16].sum(0) * np.array([0.55, 0.45])[:, None, None]
    labels = refine(image, probabilities, pose, bones="lip").argmax(0)
    joint_labels = dict(zip(LSP_JOINTS, labels[*pose[0, :, 1::-1].T.astype(int)], strict=True))
    assert LIP[joint_labels["right_wrist"]] == "right_arm"
    assert LIP[joint_labels["left_wrist"]] == "left_arm"
    assert (labels[parts == 3] == LIP.index("coat")).mean() > 0.8


def test_prior_weights_setting_replaces_network():
    tensors = {name: 0 * tensor for name, tensor in load_file(network.PRETRAINED_PATH).items()}
    tensors["output.bias"][:, 2] = 1.5
    save_file(tensors, "prior.safetensors")
    settings = Settings(prior_weights="prior.safetensors", pose_weight=5, bone_width=0.1)
    graph = build_graph(*create_scene(0), settings=settings)
    is_far_from_bones = graph.bone_likelihoods.max(axis=0) == 0
    np.testing.assert_allclose(
        graph.factors[is_far_from_bones].max(0), np.exp(1.5 * np.eye(7)[2]), 1e-5
    )


def test_invalid_prior_weights_raise(tmp_path):
    tensors = load_file(network.PRETRAINED_PATH)
    save_file(tensors | {"context.weight": tensors["context.weight"][:, :9].copy()}, "shape")
    save_file(tensors | {"bone.bias": tensors["bone.bias"] * np.nan}, "nan")
    (tmp_path / "text").write_text("not a safetensors file")
    causes = dict(shape="context.weight", nan="bone.bias", text="Cannot read", absent="Cannot read")
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause) as error:
            refine(*create_scene(0), settings=Settings(prior_weights=path))
        assert str(tmp_path / path) in str(error.value)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("joint", range(14))
def test_position_of_missing_joint_is_ignored(joint):
    image, probabilities, pose = create_scene(0)
    pose[0, joint, 2] = 0
    expected = build_graph(image, probabilities, pose).factors
    for coordinate in (0, 1e30):
        pose[0, joint, :2] = coordinate
        np.testing.assert_allclose(build_graph(image, probabilities, pose).factors, expected, 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_pascal_factors_ignore_order_sides_and_duplicates(seed):
    (left_image, left, first), (right_image, right, second) = map(create_scene, (seed, seed + 3))
    inputs = np.hstack([left_image, right_image]), np.dstack([left, right])
    poses = np.concatenate([first, second + np.array([left_image.shape[1], 0, 0])])
    expected = build_graph(*inputs, poses).factors
    assert np.abs(np.log(expected)).max() > 0.5
    for equivalent in (poses[[1, 0, 1]], poses[:, LSP_FLIP_INDICES]):
        np.testing.assert_allclose(build_graph(*inputs, equivalent).factors, expected, rtol=1e-4)


def test_zero_weight_zero_scores_or_empty_table_disable_prior():
    image, probabilities, pose = create_scene(0)
    for result in (
        refine(image, probabilities, pose, settings=Settings(pose_weight=0)),
        refine(image, probabilities, pose * (1, 1, 0)),
        refine(image, probabilities, pose, bones={}),
    ):
        np.testing.assert_allclose(result, refine(image, probabilities), atol=1e-6)


def test_maximum_weight_keeps_one_hot_probabilities():
    image, labels, pose = create_figure(0, scale_factor=2)
    probabilities = np.eye(7, dtype=np.float32)[labels].transpose(2, 0, 1) - 1e-7
    graph = build_graph(image, probabilities, pose, settings=Settings(pose_weight=50))
    initial = graph.compute_initial_likelihoods()[: labels.size]
    np.testing.assert_allclose(initial, np.eye(7)[labels.ravel()], atol=1e-6)
    assert (graph.posterior().argmax(0) == labels).mean() > 0.99


def test_class_of_all_parts_gives_full_confidence():
    image, labels, pose = create_figure(0, scale_factor=2)
    probabilities, bones = create_probabilities(labels), dict.fromkeys(PASCAL[1:], (1,))
    merged = np.stack([probabilities[0], probabilities[1:].sum(0)])
    graph = build_graph(image, merged, pose, bones=bones)
    expected = build_graph(image, probabilities, pose).bone_likelihoods
    np.testing.assert_allclose(graph.bone_likelihoods, expected)
    assert expected.max() > 0.9
    assert (graph.posterior().argmax(0) == refine(image, merged).argmax(0)).mean() > 0.998


@pytest.mark.parametrize("name", CLASS_LISTS)
def test_class_fractions_sum_to_one(name):
    table = BoneTable.from_names(CLASS_LISTS[name])
    part_fractions, bone_fractions = compute_class_fractions(table)
    np.testing.assert_allclose(part_fractions.sum(0), 1)
    np.testing.assert_allclose(bone_fractions.sum(0) + part_fractions[0], 1)
    np.testing.assert_array_equal(bone_fractions > 0, table.bone_classes)
