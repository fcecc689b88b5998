import numpy as np
import pytest

from mmbodyparse.graph import BoneTable
from mmbodyparse.inference.regions import find_region_boxes


@pytest.mark.parametrize("side, expected_count", [(4, 1), (16, 2)])
def test_only_a_large_second_head_splits_a_body(side, expected_count):
    labels = np.zeros((100, 100), np.uint8)
    labels[:40, 30:70], labels[40:, 10:90] = 1, 2
    labels[70 : 70 + side, 20 : 20 + side] = 1
    boxes = find_region_boxes(labels, BoneTable.from_spec("pascal", 7))
    assert len(boxes) == expected_count
    np.testing.assert_allclose([*boxes[:, :2].min(0), *boxes[:, 2:].max(0)], [0.1, 0, 0.9, 1])
