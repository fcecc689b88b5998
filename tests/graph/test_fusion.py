import cv2
import fusion_reference
import numpy as np
import pytest
from scenes import create_figure, create_noise, create_probabilities

from mmbodyparse.errors import InputError
from mmbodyparse.graph import PartMaps, Settings, fuse_part_maps, fusion, refine
from mmbodyparse.structures.classes import LIP


def cover_image(probabilities):
    """Return `probabilities` as one part map whose box is the whole image."""
    return PartMaps(np.array([[0, 0, *probabilities.shape[:0:-1]]]), probabilities[None])


@pytest.mark.parametrize(("class_count", "grid_side"), [(7, 96), (7, 48), (8, 32)])
def test_fusion_matches_reference(class_count, grid_side, monkeypatch):
    monkeypatch.setattr(fusion, "CELL_COUNT", grid_side**2)
    labels = create_figure(grid_side)[1]
    labels[labels == 5] = class_count - 1
    probabilities = create_probabilities(labels, class_count)
    boxes = np.array([[0, 0, 75, 96], [15, 20, 96, 85], [10, 5, 85, 90]])
    crops = [
        cv2.resize(labels[y0:y1, x0:x1], (20, 24), interpolation=cv2.INTER_NEAREST)
        for x0, y0, x1, y1 in boxes
    ]
    maps = np.array([create_probabilities(crop.clip(0, 6), sigma=0.7) for crop in crops])
    part_maps = PartMaps(boxes + np.array([[0], [0], [3.3]]), maps)  # the last is misaligned
    expected = fusion_reference.fuse_part_maps(probabilities, part_maps, 0.4, (grid_side,) * 2)
    assert np.abs(expected - probabilities).max() > 0.1
    # OpenCV may round a position to 1/32 of a map's cell.
    fused = fuse_part_maps(probabilities, part_maps, weight=0.4)
    np.testing.assert_allclose(fused, expected, atol=0.01)


def test_refine_fuses_before_the_graph():
    image, labels, pose = create_figure(0)
    probabilities = create_probabilities(labels)
    part_maps = cover_image(create_probabilities(labels, sigma=0.5))
    expected = refine(image, fuse_part_maps(probabilities, part_maps), pose)
    assert np.abs(expected - refine(image, probabilities, pose)).max() > 0.1
    result = refine(image, probabilities, pose, part_maps=part_maps)
    np.testing.assert_allclose(result, expected, atol=1e-4)


def test_part_map_corrects_low_confidence_limb():
    labels = create_figure(0, scale_factor=2)[1]
    truth = create_probabilities(labels, sigma=0.5)
    confused = 0.4 * truth + 0.6 * create_probabilities(np.where(labels == 4, 6, labels), sigma=0.5)
    assert (confused.argmax(0)[labels == 4] == 4).mean() < 0.05
    assert (fuse_part_maps(confused, cover_image(truth)).argmax(0)[labels == 4] == 4).mean() > 0.8


@pytest.mark.parametrize("map_label", [0, 5, 6])
def test_maps_without_skirt_class_keep_skirt(map_label):
    labels = create_figure(0, scale_factor=2)[1]
    is_skirt = labels == 5
    probabilities = create_probabilities(labels, 8, sigma=0.5)
    probabilities[:, is_skirt] = np.array([0.15, 0, 0, 0, 0, 0.15, 0.15, 0.55])[:, None]
    maps = create_probabilities(np.where(is_skirt, map_label, labels), sigma=0.5)
    assert (fuse_part_maps(probabilities, cover_image(maps)).argmax(0)[is_skirt] == 7).mean() > 0.95


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_misplaced_empty_or_unweighted_maps_change_nothing():
    labels = create_figure(0, scale_factor=2)[1]
    probabilities = create_probabilities(labels)
    boxes, maps = cover_image(create_probabilities(labels, sigma=1))
    for part_maps, options in (
        (PartMaps(boxes + np.array([64, 0, 64, 0]), maps), {}),
        (PartMaps(boxes + 1e6, maps), {}),
        (PartMaps(boxes[:0], maps[:0]), {}),
        (PartMaps(boxes, np.eye(7)[0].reshape(1, 7, 1, 1)), {}),
        (PartMaps(boxes, maps), dict(weight=0)),
        (PartMaps(boxes, maps), dict(bones={})),
    ):
        fused = fuse_part_maps(probabilities, part_maps, **options)
        np.testing.assert_allclose(fused, probabilities, atol=1e-6)


def test_fusion_ignores_order_and_duplicates():
    labels = create_figure(0)[1]
    boxes = np.array([[0, 0, 96, 96]] * 2)
    maps = np.array([create_probabilities(labels, sigma=sigma) for sigma in (1, 3)])
    first, second = (
        fuse_part_maps(create_probabilities(labels), PartMaps(boxes[order], maps[order]))
        for order in ([0, 1], [1, 0, 0, 1])
    )
    np.testing.assert_allclose(first, second, atol=1e-5)


@pytest.mark.parametrize(
    ("bones", "class_count", "class_ids"),
    [
        ("lip", len(LIP), [0, 13, 7, 7, 14, 9, 18]),  # face, coat, left arm, pants, left shoe
        (dict(head=[1], torso=[2]), 4, [0, 1, 2, 3, 3, 0, 0]),
    ],
)
def test_agreeing_map_keeps_labels_of_other_class_sets(bones, class_count, class_ids):
    parts = create_figure(0, scale_factor=2)[1]
    probabilities = create_probabilities(np.array(class_ids)[parts], class_count, sigma=0.5)
    part_maps = cover_image(create_probabilities(parts, sigma=0.5))
    fused = fuse_part_maps(probabilities, part_maps, bones=bones)
    assert (fused.argmax(0) == probabilities.argmax(0))[parts > 0].mean() > 0.98


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (33, 21)])
def test_any_size_gives_probabilities(shape):
    image, probabilities = create_noise(0, *shape, 7)
    options = dict(part_maps=cover_image(probabilities), settings=Settings(part_weight=1))
    result = refine(image, probabilities, **options)
    assert result.min() >= 0
    np.testing.assert_allclose(result.sum(0), 1, atol=1e-5)


def test_invalid_part_maps_raise():
    probabilities = create_noise(0, 8, 8, 7)[1]
    boxes, maps = cover_image(probabilities)
    for part_maps, message in (
        (maps, "must be PartMaps"),
        (PartMaps(boxes, maps[:, :6]), r"\(N,7,h,w\)"),
        (PartMaps(boxes[0], maps), r"boxes \(1,4\)"),
        (PartMaps(boxes[:, ::-1], maps), "x0 < x1"),
        (PartMaps(boxes * np.nan, maps), "finite"),
        (PartMaps(boxes, maps * np.nan), "part maps contain NaN"),
        (PartMaps(boxes, maps - 1), "softmax"),
    ):
        with pytest.raises(InputError, match=message):
            fuse_part_maps(probabilities, part_maps)
