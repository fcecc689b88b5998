"""The pretrained models, on scikit-image's astronaut. Encoders download on first use."""

import gzip
import os
import sys

import numpy as np
import onnx
import pytest
from no_torch import NO_TORCH_PRELUDE
from PIL import Image
from running import run_process
from safetensors import safe_open
from skimage import data

from mmbodyparse import BodyParser, zoo
from mmbodyparse.checkpoints.packed_format import read_header
from mmbodyparse.graph import Settings
from mmbodyparse.inference.loading import load_pretrained_network
from mmbodyparse.inference.standalone import StandaloneParser, StandalonePoseModel
from mmbodyparse.structures.classes import BODY_PARTS

pytestmark = pytest.mark.slow

IMAGE = data.astronaut()
FACE, CHEST, WALL = (120, 225), (290, 190), (40, 480)  # row, column
NECK = (222, 195)  # x, y


@pytest.fixture(scope="module")
def small():
    return BodyParser("small", device="cpu")


def assert_astronaut_is_parsed(result):
    assert [result.labels[index] for index in (FACE, CHEST, WALL)] == [1, 2, 0]
    assert [result.person_ids[index] for index in (FACE, CHEST, WALL)] == [1, 1, 0]
    neck, ankles = result.poses[0, 12], result.poses[0, [0, 5]]
    assert np.hypot(*(neck[:2] - NECK)) < 35 and neck[2] > 0.4 > ankles[:, 2].max()


@pytest.mark.parametrize("name", zoo.MODELS)
def test_graph_takes_the_tensors_of_the_weights(name):
    weights_path = zoo.shipped(name)[1]
    with safe_open(weights_path, "numpy") as file:
        shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    encoders = read_header(weights_path).encoders
    downloaded = {prefix + key for prefix in encoders for key in encoders[prefix]["tensors"]}
    assert bool(downloaded) != name.endswith("tiny")
    model = onnx.load_from_string(gzip.decompress(zoo.get_graph_path(name).read_bytes()))
    for value in model.graph.input[1:]:
        if value.name not in downloaded:
            assert [axis.dim_value for axis in value.type.tensor_type.shape.dim] == shapes[
                value.name
            ]


LARGE_ON_REQUEST = pytest.mark.skipif(
    not os.environ.get("MMBODYPARSE_TEST_LARGE"),
    reason="downloads 1.2 GB; set MMBODYPARSE_TEST_LARGE=1",
)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=LARGE_ON_REQUEST if n == "large" else ()) for n in zoo.PARSERS]
)
def test_onnx_runtime_agrees_with_openmmlab(name):
    """Fails if tools/build_graphs.py was not run after a change to the models."""
    parser = BodyParser(name, device="cpu")
    assert parser.settings == Settings(**read_header(zoo.shipped(name)[1]).graph_settings)
    paths = *zoo.shipped(name), *zoo.shipped(zoo.get_pose_model(name))
    keys = "config", "checkpoint", "pose_config", "pose_checkpoint"
    actual, expected = parser(IMAGE), BodyParser(**dict(zip(keys, paths, strict=True)))(IMAGE)
    assert actual.classes == BODY_PARTS
    assert_astronaut_is_parsed(actual)
    assert (actual.labels == expected.labels).mean() > 0.99
    is_confident = expected.poses[0, :, 2] > 0.5
    assert np.median(np.abs(actual.poses[0] - expected.poses[0])[is_confident, :2]) < 3


def test_torch_batches_agree_with_onnx_runtime(small, monkeypatch):
    """The path of a GPU, which this test uses if there is one."""
    images = [IMAGE, IMAGE[:400], IMAGE[:, ::-1]]
    expected = small(images)
    parser = BodyParser("small", device="cpu")
    parser.parser = StandaloneParser(*load_pretrained_network("small", use_torch=True))
    parser.pose_model = StandalonePoseModel(*load_pretrained_network("pose", use_torch=True))
    monkeypatch.setattr("mmbodyparse.inference.pipeline.get_batch_size", lambda device: 8)
    for batched, single in zip(parser(images), expected, strict=True):
        assert (batched.labels == single.labels).mean() > 0.99
        assert np.median(np.abs(batched.poses[0] - single.poses[0])) < 1


def test_people_whose_heads_touch_are_separate(small):
    left = IMAGE[:380, 20:285]
    result = small(np.hstack([left, left[:, ::-1]]))
    row, column = FACE[0], FACE[1] - 20
    assert len(result.poses) == 2 and (result.labels[80, column:-column] == 1).all()
    assert {result.person_ids[row, column], result.person_ids[row, -column]} == {1, 2}


def test_panorama_has_all_its_people(small):
    result = small(np.tile(IMAGE, (1, 6, 1)))
    assert set(result.poses[:, 12, 0] // 512) == set(range(6))
    assert (result.labels[400, 250::512] == 2).all()


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (240, 320)])
def test_uniform_image_has_no_people(small, size):
    result = small(np.full((*size, 3), 90, np.uint8))
    assert result.labels.shape == size and not result.labels.any() and not result.person_ids.any()
    assert result.poses.shape == (0, 14, 3)


def test_uniform_gray_backdrop_is_background(small):
    image = np.full((375, 500, 3), (124, 116, 104), np.uint8)
    image[120:248, 180:308] = IMAGE[::4, ::4]
    labels = small(image).labels
    assert labels[120 + FACE[0] // 4, 180 + FACE[1] // 4] == 1
    labels[110:258, 170:318] = 0
    assert not labels.any()


MEMORY_SCRIPT = """
import cv2, numpy as np
from mmbodyparse import BodyParser
from mmbodyparse.cli import main

def read_resident_pages():
    return int(open("/proc/self/statm").read().split()[1])

assert main(["predict", "a.png", "--model", "small", "--out", "results"]) == 0
parser, image, page_counts = BodyParser(pose=False), cv2.imread("a.png")[..., ::-1], []
for size in np.random.default_rng(0).integers(40, 100, (100, 2)).tolist():
    parser(cv2.resize(image, size))
    page_counts.append(read_resident_pages())
print(max(page_counts[75:]) / max(page_counts[:25]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_runs_without_torch_in_bounded_memory(small):
    Image.fromarray(IMAGE).save("a.png")
    environment = dict(MMBODYPARSE_CACHE="cache")
    output = run_process(sys.executable, "-c", NO_TORCH_PRELUDE + MEMORY_SCRIPT, env=environment)
    assert (np.array(Image.open("results/masks/a.png")) == small(IMAGE).labels).mean() > 0.999
    assert float(output.split()[-1]) < 1.15


def test_upstream_inference_apis_load_the_pretrained_models(small):
    from mmpose import apis as pose_apis
    from mmseg import apis as seg_apis

    bgr = IMAGE[..., ::-1].copy()
    model = seg_apis.init_model(*map(str, zoo.shipped("small")), device="cpu")
    labels = seg_apis.inference_model(model, bgr).pred_sem_seg.data[0].numpy()
    assert (labels == small(IMAGE).labels).mean() > 0.9
    config = str(zoo.shipped("pose")[0])
    model = pose_apis.init_model(config, "mmbodyparse://pose", device="cpu")
    (sample,) = pose_apis.inference_topdown(model, bgr)
    assert np.hypot(*(sample.pred_instances.keypoints[0, 12] - NECK)) < 35
