import io
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from color_networks import compute_labels, create_parser, create_pose_model, draw_people
from figure_pair import create_figure_pair
from PIL import Image
from running import run_process

from mmbodyparse import BodyParser
from mmbodyparse.errors import InputError
from mmbodyparse.graph import Settings, refine
from mmbodyparse.inference.interfaces import PoseOutputs
from mmbodyparse.inference.pipeline import compute_working_area, estimate_poses, reduce_image
from mmbodyparse.structures.classes import make_palette
from mmbodyparse.structures.skeletons import LSP_JOINTS

BOXES = [(70, 10, 110, 88), (10, 30, 34, 78)]
IMAGE = draw_people((96, 128), BOXES)


@pytest.fixture
def build_parser(monkeypatch):
    """`BodyParser`, with the color networks in place of the pretrained ones."""
    monkeypatch.setattr(
        "mmbodyparse.apis.parser.load_parser", lambda *args: create_parser(args[3] or "cpu")
    )
    monkeypatch.setattr(
        "mmbodyparse.apis.parser.load_pose_model",
        lambda *args: create_pose_model(args[3] or "cpu", args[4]),
    )
    return BodyParser


def test_every_input_type_gives_the_parts_and_people(build_parser):
    Image.fromarray(IMAGE).save("a.png")
    data = Path("a.png").read_bytes()
    inputs = [IMAGE, "a.png", Path("a.png"), Image.fromarray(IMAGE), data, io.BytesIO(data)]
    results = build_parser(refine=False)(inputs)
    assert len(results) == len(inputs)
    for result in results:
        np.testing.assert_array_equal(result.labels, compute_labels(IMAGE))
        np.testing.assert_array_equal(result.boxes, BOXES)
        np.testing.assert_allclose(result.poses[:, 12, :2], [(89.5, 22.5), (21.5, 37.5)], atol=0.3)


def test_refine_applies_the_graph_with_the_models_settings(build_parser):
    parser, plain = build_parser(settings=dict(psi=2)), build_parser(refine=False)(IMAGE)
    assert parser.settings == Settings(pi=0.25, psi=2)
    expected = refine(
        IMAGE,
        plain.probabilities,
        plain.poses,
        part_maps=plain.part_maps,
        bones=parser.bones,
        settings=parser.settings,
    )
    np.testing.assert_allclose(parser(IMAGE).probabilities, expected, atol=1e-6)
    assert np.abs(expected - plain.probabilities).max() > 1e-3


def test_pose_false_gives_labels_without_people(build_parser):
    parser = build_parser(refine=False, pose=False)
    result = parser(IMAGE)
    np.testing.assert_array_equal(result.labels, compute_labels(IMAGE))
    assert parser.pose_model is None
    assert result.poses.shape == (0, 14, 3) and not result.person_ids.any()


def test_batches_give_the_results_of_single_images(build_parser):
    images = [IMAGE, np.zeros_like(IMAGE), draw_people((128, 96), BOXES[1:]), IMAGE[:, ::-1]] * 3
    single, batched = build_parser(), build_parser(device="cuda")
    for image, actual in zip(images, batched(images), strict=True):
        expected = single(image)
        np.testing.assert_array_equal(actual.probabilities, expected.probabilities)
        np.testing.assert_array_equal(actual.poses, expected.poses)
        np.testing.assert_array_equal(actual.person_ids, expected.person_ids)
    assert sorted(shape[0] for shape in batched.parser.network.shapes) == [1, 2, 3, 6]
    assert sorted(shape[0] for shape in batched.pose_model.network.shapes) == [5, 10]


def test_stream_tracks_people_and_copies_a_reused_frame(build_parser):
    def generate_frames():
        frame = np.empty_like(IMAGE)
        for height in range(48, 90, 4):  # the second person becomes the more prominent
            frame[:] = draw_people((96, 128), [(70, 10, 100, 70), (10, 2, 40, height)])
            yield frame

    parser = build_parser(refine=False)
    results = list(parser.stream(generate_frames(), fps=25))
    assert [result.labels[:, 20].nonzero()[0].max() + 1 for result in results] == [
        *range(48, 90, 4)
    ]
    assert {(result.person_ids[40, 80], result.person_ids[40, 20]) for result in results} == {
        (1, 2)
    }
    assert parser(list(generate_frames()))[-1].person_ids[40, 20] == 1
    for expected, actual in zip(results, map(parser.tracking(25), generate_frames()), strict=True):
        np.testing.assert_array_equal(actual.poses, expected.poses)


def test_stream_raises_after_the_earlier_results(build_parser):
    results = build_parser(refine=False, device="cuda").stream([IMAGE, IMAGE, "absent.jpg", IMAGE])
    assert [len(next(results).poses) for _ in range(2)] == [2, 2]
    with pytest.raises(InputError, match=r"absent\.jpg"):
        next(results)


def test_large_image_is_reduced_and_scaled_back(build_parser, monkeypatch):
    parser = build_parser(refine=False)
    small = parser(IMAGE)
    monkeypatch.setattr("mmbodyparse.inference.pipeline.MAX_WORKING_PIXELS", 96 * 128)
    large = parser(IMAGE.repeat(3, 0).repeat(3, 1))
    np.testing.assert_allclose(large.poses[..., :2], small.poses[..., :2] * 3 + 1, atol=1.5)
    np.testing.assert_array_equal(large.labels[1::3, 1::3], small.labels)
    tiled = build_parser(refine=False, resolution=256)(IMAGE.repeat(3, 0).repeat(3, 1))
    assert tiled.working_probabilities.shape[1:] == (192, 256)


@pytest.mark.parametrize(
    ("input_area", "size", "expected_area"),
    [
        (400 * 400, (1080, 1920), 320_000),
        (100 * 100, (1080, 1920), 250_000),
        (900 * 900, (1080, 1920), 1_000_000),
        (400 * 400, (375, 500), 187_500),
        (400 * 400, (800, 4000), 1_000_000),
    ],
)
def test_working_image_follows_the_models_input_area(input_area, size, expected_area):
    working_area = compute_working_area(create_parser(area=input_area))
    image = reduce_image(np.zeros((*size, 3), np.uint8), working_area)
    assert image[..., 0].size == pytest.approx(expected_area, rel=0.005)


def test_small_people_are_cropped_from_the_original_image():
    def predict_centers(crops):
        centers = np.array([[(*np.subtract(crop.shape[1::-1], 1) / 2, 1)] * 14 for crop in crops])
        return PoseOutputs(centers, np.zeros((len(crops), 4)), None, None)

    original = np.random.default_rng(0).integers(0, 256, (900, 1200, 3), np.uint8)
    image, boxes = original[1::3, 1::3], np.array([(10, 20, 50, 120), (100, 0, 300, 300)])
    pose_model = Mock(device="cpu", joints=LSP_JOINTS, side_effect=predict_centers)
    poses, _, _ = estimate_poses(pose_model, [image] * 2, boxes, [original] * 2)
    (crops,) = pose_model.call_args.args
    np.testing.assert_array_equal(crops[0], original[60:360, 30:150])
    np.testing.assert_array_equal(crops[1], image[:, 100:300])
    np.testing.assert_allclose(poses[:, 0, :2], [(29.5, 69.5), (199.5, 149.5)], atol=1e-4)


def test_class_map_merges_and_renames_classes(build_parser):
    plain = build_parser()(IMAGE)
    result = build_parser(class_map=dict(head="torso", upper_arm="arm", lower_arm="arm"))(IMAGE)
    assert result.classes == ("background", "torso", "arm", "upper_leg", "lower_leg", "skirt")
    assert result.palette == [make_palette(8)[index] for index in (0, 2, 3, 5, 6, 7)]
    np.testing.assert_allclose(result.probabilities[1], plain.probabilities[1:3].sum(0), atol=1e-6)
    np.testing.assert_array_equal(result.mask("torso"), plain.mask("head", "torso"))
    expected_bones = plain.bones.allowed_classes[:, 3:5].any(axis=1)
    np.testing.assert_array_equal(result.bones.allowed_classes[:, 2], expected_bones)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model", 3),
        ("refine", "no"),
        ("pose", None),
        ("flip_test", 1),
        ("resolution", 640.0),
        ("resolution", True),
        ("resolution", 100_000),
        ("class_map", ["skirt"]),
        ("class_map", dict(tail="torso")),
        ("config", 5),
        ("pose_checkpoint", {}),
        ("settings", 0.5),
        ("bones", 7),
        ("min_score", "high"),
        ("max_people", 1.5),
        ("min_scor", 0.5),
    ],
)
def test_invalid_argument_is_named(build_parser, name, value):
    with pytest.raises(InputError, match=name):
        build_parser(**{name: value})


def test_invalid_call_arguments_raise_input_error(build_parser):
    parser = build_parser()
    for call in (
        lambda: build_parser(settings=dict(pi="1")),
        lambda: build_parser(settings=dict(phi=1)),
        lambda: build_parser(bones=dict(head=1)),
        lambda: parser(None),
        lambda: parser([IMAGE, 3]),
        lambda: parser(IMAGE.astype(float)),
        lambda: parser.stream("a.png"),
        lambda: parser.stream(IMAGE),
        lambda: parser.stream([IMAGE], fps="25"),
        lambda: parser.tracking(0),
    ):
        with pytest.raises(InputError):
            call()


def test_invalid_model_is_named():
    with pytest.raises(InputError, match=r"'small'.*'huge'"):
        BodyParser("huge")
    with pytest.raises(InputError, match="must both be set"):
        BodyParser(config="a.py")
    with pytest.raises(InputError, match=r"bundle\.json"):
        BodyParser(".")


def test_own_models_find_parts_and_people_in_any_batch(tiny_models, monkeypatch):
    image, labels, joints = create_figure_pair()
    parser = BodyParser(**tiny_models)
    result = parser(image)
    assert (result.labels == labels).mean() > 0.95
    order = result.poses[:, 12, 0].argsort()
    assert np.median(np.abs(result.poses[order, :, :2] - joints)) < 4
    assert (result.person_ids == (labels > 0) * (1 + order[np.arange(192) // 96])).mean() > 0.97
    monkeypatch.setattr("mmbodyparse.inference.pipeline.get_batch_size", lambda device: 4)
    batched = parser([image[:, ::-1], image[:, :96], image])[2]
    assert (batched.labels == result.labels).mean() > 0.999
    np.testing.assert_allclose(batched.poses[..., :2], result.poses[..., :2], atol=0.5)
    with pytest.raises(InputError, match="does not match"):
        BodyParser(config=tiny_models["config"], checkpoint=tiny_models["pose_checkpoint"])
    with pytest.raises(InputError, match="device='abacus'"):
        BodyParser(device="abacus", **tiny_models)


GLOBAL_STATE_SCRIPT = """
import pickle, random, sys, warnings
import numpy as np, torch
from mmengine.registry import DefaultScope
from mmbodyparse import BodyParser

def get_state():
    states = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    scope = DefaultScope.get_current_instance().scope_name
    return pickle.dumps(states), list(warnings.filters), scope, torch.is_grad_enabled()

DefaultScope.get_instance("host", scope_name="mmengine")
before = get_state()
names = "config", "checkpoint", "pose_config", "pose_checkpoint"
parser = BodyParser(refine=False, **dict(zip(names, sys.argv[1:])))
parser([np.zeros((64, 64, 3), np.uint8)] * 2)
assert get_state() == before, get_state()[1:]
"""


def test_global_state_is_unchanged(untrained_parser, untrained_pose):
    models = untrained_parser, untrained_pose
    paths = [path for model in models for path in (model.config, model.checkpoint)]
    run_process(sys.executable, "-c", GLOBAL_STATE_SCRIPT, *paths)
