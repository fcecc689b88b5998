import numpy as np
import pytest

from mmbodyparse.seg import RandomAffineCrop


def make_sample():
    """An image whose first two channels are each pixel's x and y, with labels of 10x10 blocks."""
    rows, columns = np.indices((120, 200), np.uint8)
    image = np.dstack([columns, rows, np.zeros_like(rows)])
    return dict(img=image, gt_seg_map=rows // 10 * 20 + columns // 10, seg_fields=["gt_seg_map"])


@pytest.mark.parametrize("seed", range(10))
def test_labels_follow_a_similarity_transform_of_the_image(seed):
    np.random.seed(seed)
    transform = RandomAffineCrop((96, 128), 120 * 200, ratio_range=(0.5, 2), any_angle_prob=0.4)
    results = transform(make_sample())
    image, labels = results["img"], results["gt_seg_map"]
    is_inside = image[..., 2] == 0
    assert labels.shape == (96, 128) and (labels[image[..., 2] == 124] == 0).all()
    x, y = image[is_inside][:, :2].T
    assert (labels[is_inside] == y // 10 * 20 + x // 10).mean() > 0.97
    targets = np.argwhere(is_inside)[:, ::-1]
    design = np.column_stack([x, y, np.ones(len(x))])
    matrix = np.linalg.lstsq(design, targets)[0][:2]
    scales = np.linalg.svdvals(matrix)
    assert np.linalg.det(matrix) > 0 and np.ptp(scales) < 0.01 and 0.5 < scales[0] < 2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("side, labeled_count", [(100, 100 * 100), (150, 120 * 150)])
def test_unrotated_crop_has_minimal_padding(seed, side, labeled_count):
    np.random.seed(seed)
    options = dict(ratio_range=(1, 1), rotate_prob=0, any_angle_prob=0, seg_pad_val=255)
    results = RandomAffineCrop((side, side), 120 * 200, **options)(make_sample())
    assert (results["gt_seg_map"] != 255).sum() == labeled_count
