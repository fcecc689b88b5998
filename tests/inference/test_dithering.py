import numpy as np

from mmbodyparse.inference.dithering import dither_uniform_regions


def test_only_uniform_mid_tones_get_noise():
    image = np.random.default_rng(0).integers(0, 256, (60, 200, 3), np.uint8)
    assert dither_uniform_regions(image) is image
    image[:, :50], image[:, 100:150] = (120, 125, 119), 255
    difference = dither_uniform_regions(image).astype(int) - image
    assert not difference[:, 50:].any() and (image[:, :50] == (120, 125, 119)).all()
    assert set(difference[:, :50].flat) == set(range(-3, 4))
