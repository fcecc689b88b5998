import json

import numpy as np
import pytest
from mmpose.datasets.datasets.utils import parse_pose_metainfo

from mmbodyparse.pose.evaluation import BoxAreaCocoMetric


@pytest.mark.parametrize(("oks", "expected_ap"), [(0.49, 0), (0.51, 0.1), (0.79, 0.6), (0.81, 0.7)])
def test_oks_is_scaled_by_box_area(oks, expected_ap, tmp_path):
    metainfo = parse_pose_metainfo(dict(from_file="configs/_base_/datasets/aic.py"))
    joints, box = np.full((1, 14, 2), 50.0), [10, 10, 80, 120]
    annotation = dict(id=1, image_id=1, category_id=1, bbox=box, keypoints=[50, 50, 2] * 14)
    content = dict(images=[dict(id=1)], annotations=[annotation], categories=[dict(id=1)])
    (tmp_path / "gt.json").write_text(json.dumps(dict(content, info={})))
    joints[0, :, 0] += 2 * metainfo["sigmas"] * np.sqrt(-2 * 0.53 * 80 * 120 * np.log(oks))
    metric = BoxAreaCocoMetric(str(tmp_path / "gt.json"))
    metric.dataset_meta = metainfo
    sample = dict(
        id=1,
        img_id=1,
        pred_instances=dict(keypoints=joints, keypoint_scores=np.ones((1, 14))),
        gt_instances=dict(bbox_scores=np.ones(1)),
    )
    metric.process(None, [sample])
    assert metric.evaluate(1)["coco/AP"] == pytest.approx(expected_ap)
