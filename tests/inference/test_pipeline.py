import cv2
import numpy as np
import pytest
from color_networks import compute_labels, create_parser, create_pose_model, draw_people

from mmbodyparse.errors import InputError
from mmbodyparse.inference import pipeline
from mmbodyparse.inference.detection import merge_candidates
from mmbodyparse.inference.interfaces import Segmentation
from mmbodyparse.inference.standalone import ModelSpec, StandaloneParser, StandalonePoseModel
from mmbodyparse.inference.tiling import merge_tiles, plan_tiles


def find_boxes(segmentation):
    candidates = segmentation.candidates
    boxes = merge_candidates(candidates[candidates[:, 4] > 0.5], 50)[:, :4]
    return boxes[boxes[:, 0].argsort()]


@pytest.mark.parametrize("seed", range(20))
def test_merged_tiles_reproduce_a_map_of_any_size(seed):
    generator = np.random.default_rng(seed)
    size = tuple(np.exp(generator.uniform(0, 6, 2)).astype(int).tolist())
    expected = generator.dirichlet(np.ones(3), size).transpose(2, 0, 1).astype(np.float32)
    tiles = plan_tiles(size, int(generator.integers(32, 400)), 64 * 64)
    outputs = [(t, Segmentation(expected[:, t.y0 : t.y1, t.x0 : t.x1].copy())) for t in tiles]
    np.testing.assert_allclose(merge_tiles(size, outputs).probabilities, expected, atol=1e-5)


def test_resolution_finds_small_people_with_tiles_of_the_input_area():
    boxes = [(20 + 60 * i, 10 + 35 * i, 32 + 60 * i, 30 + 35 * i) for i in range(9)]
    image, parser = draw_people((360, 640), boxes), create_parser()
    (default,) = pipeline.segment_images(parser, [image])
    assert not default.probabilities.argmax(0).any()
    (tiled,) = pipeline.segment_images(parser, [image], 640)
    assert (tiled.probabilities.argmax(0) == compute_labels(image))[image.any(axis=2)].mean() > 0.99
    np.testing.assert_allclose(find_boxes(tiled), boxes, atol=0.01)
    assert max(height * width for _, height, width in parser.network.shapes) < 1.05 * 128 * 96


def test_low_resolution_is_one_pass_at_that_size():
    image, parser = draw_people((200, 400), [(100, 20, 180, 170)]), create_parser()
    (output,) = pipeline.segment_images(parser, [image], 80)
    assert parser.network.shapes == [(1, 40, 80)]
    np.testing.assert_allclose(find_boxes(output), [(100, 20, 180, 170)], atol=0.01)


@pytest.mark.parametrize("transpose", [False, True])
def test_panorama_is_parsed_in_tiles(transpose):
    boxes = np.array([(30 + 100 * i, 10, 60 + 100 * i, 80) for i in range(8)])
    size, parser = (90, 820), create_parser()
    if transpose:
        size, boxes = size[::-1], boxes[:, [1, 0, 3, 2]]
    image = draw_people(size, boxes)
    (output,) = pipeline.segment_images(parser, [image])
    assert (output.probabilities.argmax(0) == compute_labels(image)).mean() > 0.99
    assert sorted(find_boxes(output).round().tolist()) == pytest.approx(boxes, abs=1)
    assert all(max(shape[1:]) < 2 * min(shape[1:]) for shape in parser.network.shapes)


@pytest.mark.parametrize("flip_test", [False, True])
def test_poses_and_part_maps_align_with_their_crops(flip_test):
    people = np.array([(20, 30, 50, 150), (100, 60, 190, 105), (250, 20, 400, 620)])
    image = draw_people((700, 480), people)
    crop_boxes = people + np.array([-15, -5, 4, 12])
    poses, parts, ownership = pipeline.estimate_poses(
        create_pose_model(flip_test=flip_test), [image] * 3, crop_boxes
    )
    for index, (x0, y0, x1, y1) in enumerate(crop_boxes):
        labels = compute_labels(image[y0:y1, x0:x1])
        centroid = np.argwhere(labels == 1).mean(axis=0)[::-1] + np.array([x0, y0])
        assert np.abs(poses[index, :, :2] - centroid).max() < 0.004 * max(labels.shape)
        expected = cv2.resize(labels, (64, 64), interpolation=cv2.INTER_NEAREST_EXACT)
        assert (parts[index].argmax(0) == expected).mean() > 0.93
        for mask in (parts[index].argmax(0) > 0, ownership[index] > 0):
            offset = np.argwhere(mask).mean(axis=0) - np.argwhere(expected).mean(axis=0)
            assert np.abs(offset).max() <= 1


@pytest.mark.parametrize(
    ("step", "expected_shape"),
    [
        (dict(type="Resize", scale=(200, 50), keep_ratio=True), (1, 100, 50)),
        (dict(type="Resize", scale=(64, 48)), (1, 48, 64)),
        (dict(type="mmseg.Resize", scale_factor=0.5), (1, 40, 20)),
        (dict(type="PackSegInputs"), (1, 80, 40)),
    ],
)
def test_standalone_parser_follows_resize(step, expected_shape):
    network = create_parser().network
    StandaloneParser(network, ModelSpec("ab", dict(pipeline=[step])))([draw_people((80, 40), [])])
    assert network.shapes == [expected_shape]


def test_standalone_models_refuse_unsupported_preprocessing():
    network = create_parser().network
    with pytest.raises(InputError, match="CLAHE"):
        StandaloneParser(network, ModelSpec("ab", dict(pipeline=[dict(type="CLAHE")])))
    steps = [dict(type="GetBBoxCenterScale"), dict(type="TopdownAffine", input_size=(8, 8))]
    with pytest.raises(InputError, match="SimCCLabel"):
        spec = ModelSpec("ab", dict(pipeline=steps, codec=dict(type="SimCCLabel")))
        StandalonePoseModel(network, spec)
