import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from mmbodyparse.fileio.pose_files import encode_person_mask


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=2), elements=st.integers(0, 2)))
def test_person_mask_equals_pycocotools_encoding(person_ids):
    expected = coco_mask.encode(np.asfortranarray(person_ids == 1))["counts"].decode()
    y, x = np.nonzero(person_ids == 1)
    tight_box = (x.min(), y.min(), x.max() + 1, y.max() + 1) if len(x) else (0, 0, 0, 0)
    for box in (tight_box, (0, 0, *person_ids.shape[::-1])):
        rle = encode_person_mask(person_ids, 1, np.array(box, np.float32))
        assert rle == dict(size=list(person_ids.shape), counts=expected)
