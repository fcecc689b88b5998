from pathlib import Path

import numpy as np
import pytest
from mmengine.dataset import ConcatDataset
from mmengine.registry import DefaultScope
from PIL import ExifTags, Image

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import read_image
from mmbodyparse.seg import CIHPDataset, ResizeToArea

MASK = np.array([[14, 15, 2], [16, 19, 255]], np.uint8)
LOAD_IMAGE, LOAD_MASK = dict(type="LoadImageFromFile"), dict(type="LoadPartMask")
PACK = dict(type="PackSegInputs")


@pytest.fixture(autouse=True)
def _use_mmseg_scope():
    with DefaultScope.overwrite_default_scope("mmseg"):
        yield


def save_image(pixels, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def build_cihp(*transforms, mask=MASK, **options):
    save_image(np.zeros((*mask.shape, 3), np.uint8), "Training/Images/clip/a.png")
    save_image(mask, "Training/Category_ids/clip/a.png")
    return CIHPDataset(data_root=".", pipeline=[LOAD_IMAGE, *transforms, PACK], **options)


def get_labels(dataset):
    return dataset[0]["data_samples"].gt_sem_seg.data[0].tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[2, 14, 15], [255, 18, 17]]),
        (dict(type="RandomFlip"), [[2, 14, 15], [255, 18, 17]]),
        (dict(swap_seg_labels=[(2, 19)]), [[19, 15, 14], [255, 2, 16]]),
        (dict(swap_seg_labels=[]), [[2, 15, 14], [255, 19, 16]]),
        (dict(direction="diagonal"), [[255, 19, 16], [2, 15, 14]]),
    ],
)
def test_flip_swaps_sides(options, expected):
    dataset = build_cihp(LOAD_MASK, dict(type="RandomPartFlip", prob=1.0) | options)
    assert get_labels(dataset) == get_labels(dataset) == expected


def test_flip_pairs_are_logged(monkeypatch):
    messages = []
    target = "mmbodyparse.seg.datasets.body_parts.print_log"
    monkeypatch.setattr(target, lambda message, *_: messages.append(message))
    build_cihp()
    assert "1 images; a flip swaps left_arm <-> right_arm, left_leg <-> right_leg" in messages[0]


def test_samples_have_nested_id_and_instance_map_path():
    save_image(MASK, "Training/Human_ids/clip/a.png")
    sample = build_cihp()[0]["data_samples"]
    assert sample.sample_id == "clip/a"
    assert Path(sample.instance_map_path) == Path("Training/Human_ids/clip/a.png")


@pytest.mark.parametrize("loader", ["LoadAnnotations", "LoadPartMask"])
def test_mask_loaders_validate_ids(loader):
    dataset = build_cihp(dict(type=loader), mask=np.full((2, 2), 20, np.uint8))
    with pytest.raises(InputError, match=r"a\.png: ids \[20\]"):
        dataset[0]


def test_class_subset_and_reduce_zero_label():
    subset = build_cihp(LOAD_MASK, metainfo=dict(classes=["right_arm", "hair"]))
    assert get_labels(subset) == [[255, 0, 1], [255, 255, 255]]
    reduced = build_cihp(LOAD_MASK, mask=np.array([[0, 20, 255]], np.uint8), reduce_zero_label=True)
    assert get_labels(reduced) == [[255, 19, 255]]


@pytest.mark.parametrize("name", ["transparent.png", "rotated.tif", "rotated.webp"])
def test_training_decodes_the_same_pixels_as_predict(name):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 4), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if "rotated" in name else 1
    save_image(pixels, f"images/train/{name}", exif=exif)
    save_image(MASK, f"masks/train/{Path(name).stem}.png")
    bgr_image = CIHPDataset(data_root=".", pipeline=[LOAD_IMAGE])[0]["img"]
    np.testing.assert_array_equal(bgr_image[..., ::-1], read_image(f"images/train/{name}"))


def test_truncated_image_is_named():
    dataset = build_cihp(LOAD_MASK)
    path = Path("Training/Images/clip/a.png")
    path.write_bytes(path.read_bytes()[:43])
    with pytest.raises(InputError, match=r"Images/clip/a\.png: cannot be read"):
        dataset[0]


def test_data_prefix_and_class_file_under_dataset_wrappers():
    for name in "ab":
        save_image(MASK, f"rgb/{name}.jpg")
        save_image(MASK % 2, f"gt/{name}.png")
    Path("classes.txt").write_text("background\nperson\n")
    dataset = dict(
        type="BodyPartDataset",
        data_prefix=dict(img_path="rgb", seg_map_path="gt"),
        metainfo=dict(classes="classes.txt"),
        pipeline=[LOAD_IMAGE, LOAD_MASK, PACK],
    )
    combined = ConcatDataset([dataset, dict(type="RepeatDataset", dataset=dataset, times=3)])
    assert len(combined) == 8 and combined.metainfo["classes"] == ("background", "person")
    assert combined[5]["data_samples"].seg_map_path == "gt/b.png"
    assert get_labels(combined) == (MASK % 2).tolist()


def test_first_existing_split_is_used():
    assert len(build_cihp(split=["test", "train"])) == 1
    with pytest.raises(InputError, match="no images for split='test'"):
        build_cihp(split="test")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((300, 1200), (100, 400)),
        ((40, 40), (100, 100)),
        ((1, 1), (32, 32)),
        ((200, 1800), (100, 900)),
    ],
)
def test_resize_to_area(shape, expected):
    results = dict(img=np.zeros((*shape, 3), np.uint8), gt_seg_map=np.zeros(shape, np.uint8))
    results = ResizeToArea(200 * 200)(dict(results, seg_fields=["gt_seg_map"]))
    assert results["img"].shape[:2] == results["gt_seg_map"].shape == expected
    assert results["scale_factor"] == (expected[1] / shape[1], expected[0] / shape[0])
