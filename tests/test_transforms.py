import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from PIL import Image

from mmbodyparse.config import load_config, replace_image_loaders
from mmbodyparse.transforms import RandomToneCurve


@pytest.mark.parametrize("seed", range(5))
def test_tone_curve_is_a_bounded_gain_and_gamma(seed):
    np.random.seed(seed)
    ramp = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, axis=2)
    curves = RandomToneCurve(prob=1, strength=0.3, gray_prob=0)(dict(img=ramp))["img"][0, 40:130]
    gammas, log_gains = np.polyfit(np.log(np.arange(40, 130) / 255), np.log(curves / 255), 1)
    assert np.ptp(gammas) < 0.02 and np.abs(np.log(gammas)).max() < 0.31
    assert 0 < np.abs(log_gains).max() < 0.41


def test_gray_conversion_uses_bgr_weights():
    image = np.array([[[255, 0, 0]]], np.uint8)
    assert RandomToneCurve(prob=0, gray_prob=1)(dict(img=image))["img"].tolist() == [[[29] * 3]]


@pytest.mark.parametrize("name", ["quickstart.py", "quickstart_pose.py"])
def test_both_frameworks_composite_transparency_as_predict_does(name):
    Image.fromarray(np.uint8([[[10, 20, 30, 255], [10, 20, 30, 0]]])).save("cutout.png")
    config = load_config(name)
    replace_image_loaders(config.train_dataloader)
    with DefaultScope.overwrite_default_scope(config.default_scope):
        load = Compose(config.train_dataloader.dataset.pipeline[:1])
    assert load(dict(img_path="cutout.png"))["img"].tolist() == [[[30, 20, 10], [255, 255, 255]]]
