import doctest
import shutil
import sys

import cv2
import numpy as np
import pytest
from running import ROOT, run_process
from scenes import create_figure, create_noise, create_probabilities

from mmbodyparse.errors import InputError
from mmbodyparse.graph import Settings, compute_label_map, model, refine


def test_docstring_example():
    results = doctest.testmod(model)
    assert results.attempted > 0 and results.failed == 0


def test_refine_sharpens_boundaries_without_pose():
    image, labels, _ = create_figure(0, scale_factor=2)
    probabilities = create_probabilities(labels, sigma=6)
    error_count = (probabilities.argmax(0) != labels).sum()
    assert (refine(image, probabilities).argmax(0) != labels).sum() < 0.95 * error_count


def test_default_threshold_keeps_labels_of_complete_graph_under_strong_smoothing():
    image, labels, _ = create_figure(0, scale_factor=2)
    probabilities = create_probabilities(np.roll(labels, 2, axis=1), sigma=1) ** 2
    probabilities /= probabilities.sum(axis=0)
    complete, default, fixed = (
        refine(image, probabilities, settings=Settings(0.05, confidence_threshold=value)).argmax(0)
        for value in (1, None, 0.9)
    )
    assert (default != complete).sum() < 0.3 * (fixed != complete).sum()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (2, 2), (30, 40), (2, 3000)])
@pytest.mark.parametrize("offset", [0, -500, 1e9])
def test_degenerate_inputs_give_probabilities(shape, offset):
    probabilities = create_noise(0, *shape, 7)[1]
    pose = create_figure()[2] + (offset, offset, 0)
    for poses in (None, [], np.zeros((2, 14, 3)), np.ones((1, 14, 3)), pose):
        result = refine(np.full((*shape, 3), 7, np.uint8), probabilities, poses)
        assert result.shape == probabilities.shape and result.dtype == np.float32
        assert result.min() >= 0
        np.testing.assert_allclose(result.sum(0), 1, atol=1e-5)


@pytest.mark.parametrize("values", [(0.2, 0.3, 0.5), (1, 0, 0)])
def test_constant_read_only_probabilities_are_unchanged(values):
    image, probabilities = create_noise(0, 20, 20, 3)
    probabilities[:] = np.array(values)[:, None, None]
    image.flags.writeable = probabilities.flags.writeable = False
    np.testing.assert_allclose(refine(image, probabilities), probabilities, atol=1e-5)


def test_memory_layout_and_dtype_do_not_change_result():
    image, labels, pose = create_figure(0)
    probabilities = create_probabilities(labels)
    result = refine(
        np.asfortranarray(image), np.asfortranarray(probabilities, float), pose.tolist()
    )
    np.testing.assert_array_equal(result, refine(image, probabilities, pose))


def test_invalid_inputs_raise():
    image, probabilities = create_noise(0, 8, 9, 7)
    with_nan = probabilities.copy()
    with_nan[0, 0, 0] = np.nan
    for arguments, message in [
        ((image, with_nan), "NaN"),
        ((image, probabilities[:, 1:]), r"shape \(C,8,9\)"),
        ((image, np.log(probabilities + 1e-9)), "logits"),
        ((image, probabilities * 3), "logits"),
        ((image, "text"), "numeric"),
        ((image / 255, probabilities), "uint8"),
        ((image, probabilities, np.zeros((1, 17, 3))), "poses"),
        ((image, probabilities, np.full((1, 14, 3), np.nan)), "NaN"),
        ((image, create_noise(0, 8, 9, 20)[1], create_figure()[2]), "bones"),
    ]:
        with pytest.raises(InputError, match=message):
            refine(*arguments)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lambda_x", 0),
        ("pi", "1"),
        ("beta", np.nan),
        ("superpixels", 100),
        ("superpixels", (0,)),
        ("prior_weights", 3),
    ],
)
def test_invalid_settings_raise(name, value):
    with pytest.raises(InputError, match=name):
        Settings(**{name: value})


def test_label_map_is_argmax_of_resized_probabilities():
    probabilities = create_noise(0, 13, 17, 9)[1]
    np.testing.assert_array_equal(compute_label_map(probabilities), probabilities.argmax(0))
    resized = np.stack([cv2.resize(plane, (40, 30)) for plane in probabilities])
    np.testing.assert_array_equal(compute_label_map(probabilities, (30, 40)), resized.argmax(0))
    assert not compute_label_map(np.full((3, 2, 2), 1 / 3)).any()


@pytest.mark.parametrize("seed", range(8))
def test_label_map_equals_reference_for_any_size_and_uniform_regions(seed):
    generator = np.random.default_rng(seed)
    shape, size = (tuple(generator.integers(1, limit, 2).tolist()) for limit in (30, 90))
    planes = [cv2.resize(plane, shape[::-1]) for plane in generator.random((5, 3, 3), np.float32)]
    resized = np.stack([cv2.resize(plane, size[::-1]) for plane in planes])
    np.testing.assert_array_equal(compute_label_map(np.stack(planes), size), resized.argmax(0))


@pytest.mark.slow
def test_read_only_install_caches_kernels_and_imports_no_framework(tmp_path):
    package = tmp_path / "site/mmbodyparse"
    ignored = shutil.ignore_patterns("__pycache__", "weights")
    shutil.copytree(ROOT / "mmbodyparse", package, ignore=ignored)
    (package / "graph/__pycache__").touch()  # a file is no writable directory, even for root
    code = (
        "import sys, numpy as np, mmbodyparse.graph as graph; print('numba' in sys.modules);"
        "print(graph.refine(np.zeros((4,4,3),'u1'), np.full((2,4,4),.5))[0,0,0]);"
        "print(*{'torch','mmengine','mmseg','mmpose','scipy.linalg'} & set(sys.modules))"
    )
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path / "cache")}
    compiling, cached = (
        run_process(sys.executable, "-c", code, cwd=package.parent, env=env).split()
        for _ in range(2)
    )
    assert list((tmp_path / "cache").rglob("solver*.nbi"))
    assert compiling[:2] == cached == ["False", "0.5"]
