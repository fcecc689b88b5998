import numpy as np
import pytest
import torch

from mmbodyparse.seg import PartIoUMetric


def test_mapped_class_counts_as_its_target():
    rng = np.random.default_rng(0)
    predicted, labels = (
        rng.integers(4, size=(1, 20, 20)),
        rng.choice([0, 1, 2, 3, 255], (1, 20, 20)),
    )
    metric = PartIoUMetric(class_map=dict(skirt="background"))
    metric.dataset_meta = dict(classes=["background", "skirt", "head", "torso"])
    sample = dict(pred_sem_seg=dict(data=torch.tensor(predicted)))
    metric.process({}, [dict(sample, gt_sem_seg=dict(data=torch.tensor(labels)))])
    ious = []
    for class_ids in ([0, 1], [2], [3]):
        first, second = (np.isin(x[labels != 255], class_ids) for x in (predicted, labels))
        ious.append(100 * (first & second).sum() / (first | second).sum())
    assert metric.evaluate(1)["mIoU"] == pytest.approx(np.mean(ious), abs=0.006)
    np.testing.assert_array_equal(sample["pred_sem_seg"]["data"], predicted)
