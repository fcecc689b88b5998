"""The NumPy pre- and post-processing of poses, against MMPose's."""

import numpy as np
import pytest

from mmbodyparse import _compat  # noqa: F401
from mmbodyparse.inference.heatmaps import decode_msra, decode_udp, warp_crops


def make_heatmaps(seed):
    """Return (3,14,16,12) noisy Gaussians, some centered outside the map."""
    generator = np.random.default_rng(seed)
    x, y = (generator.uniform(-1, side, (3, 14, 1, 1)) for side in (12, 16))
    squared_distances = (np.arange(12) - x) ** 2 + (np.arange(16)[:, None] - y) ** 2
    peaks = generator.uniform(0.2, 1, x.shape) * np.exp(-squared_distances / 4)
    return (peaks + generator.uniform(0, 0.01, peaks.shape)).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("use_udp", [True, False])
def test_decoding_equals_mmpose(seed, use_udp):
    from mmpose.codecs import MSRAHeatmap, UDPHeatmap

    heatmaps, sizes = make_heatmaps(seed), dict(input_size=(48, 64), heatmap_size=(12, 16), sigma=1)
    codec = UDPHeatmap(**sizes, blur_kernel_size=7) if use_udp else MSRAHeatmap(**sizes)
    decoded = decode_udp(heatmaps, 7) if use_udp else decode_msra(heatmaps)
    for actual, maps in zip(decoded, heatmaps, strict=True):
        keypoints, scores = codec.decode(maps)
        np.testing.assert_allclose(actual[:, :2] * (48, 64), keypoints[0], atol=0.02)
        np.testing.assert_allclose(actual[:, 2], scores[0])


def test_empty_heatmaps_give_finite_keypoints_with_score_zero():
    decoded = decode_udp(np.zeros((1, 2, 8, 6), np.float32))
    np.testing.assert_array_equal(decoded, np.zeros((1, 2, 3)))


@pytest.mark.parametrize(("padding", "use_udp"), [(1.0, True), (1.25, False)])
@pytest.mark.parametrize("size", [(90, 31), (20, 70)])
def test_warp_equals_mmpose(size, padding, use_udp):
    from mmpose.datasets.transforms import GetBBoxCenterScale, TopdownAffine

    crop = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    record = dict(img=crop, bbox=np.array([[0, 0, size[1], size[0]]], np.float32))
    expected = TopdownAffine((48, 64), use_udp)(GetBBoxCenterScale(padding)(record))
    (image,), (center,), (scale,) = warp_crops([crop], (48, 64), padding, use_udp)
    assert np.abs(image.astype(int) - expected["img"]).mean() < 0.05
    np.testing.assert_allclose([center, scale], [expected["input_center"], expected["input_scale"]])
