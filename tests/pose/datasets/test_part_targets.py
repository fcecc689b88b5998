import json
from pathlib import Path

import numpy as np
import pytest
from mmengine.registry import DefaultScope
from PIL import Image

from mmbodyparse.config import load_config
from mmbodyparse.pose import PartPoseDataset

ABSENT_JOINT, UNKNOWN_JOINT = 0, 13


def write_dataset():
    """Two people side by side. The gray level is 30 * (label + 1), plus 10 for the second."""
    labels, person_ids = np.zeros((2, 240, 300), np.uint8)
    labels[30:120, 60:240], labels[120:210, 60:150], labels[120:210, 150:240] = 2, 7, 5
    person_ids[30:210, 60:170], person_ids[30:210, 170:240] = 1, 2
    gray = (30 * (labels + 1) + 10 * (person_ids == 2)).astype(np.uint8)
    for directory, array in dict(images=gray, masks=labels, person_ids=person_ids).items():
        Path(directory).mkdir()
        Image.fromarray(array).save(f"{directory}/a.png")
    keypoints = np.tile([115, 120, 2], (14, 1))
    keypoints[[ABSENT_JOINT, UNKNOWN_JOINT]] = 0
    annotation = dict(id=1, image_id=1, category_id=1, bbox=[60, 30, 130, 180], person_id=1)
    annotation.update(keypoints=keypoints.ravel().tolist(), absent_joints=[ABSENT_JOINT])
    document = dict(
        images=[dict(id=1, file_name="a.png", width=300, height=240)],
        annotations=[dict(annotation, box_is_person=True)],
        categories=[dict(id=1, name="person")],
    )
    Path("keypoints.json").write_text(json.dumps(document))


@pytest.mark.parametrize("seed", range(6))
def test_targets_follow_the_image_through_the_zoo_pipeline(seed):
    write_dataset()
    steps = load_config("zoo/pose.py").train_pipeline
    steps = [step for step in steps if step["type"] not in ("PaintOver", "RandomToneCurve")]
    with DefaultScope.overwrite_default_scope("mmpose"):
        dataset = PartPoseDataset("keypoints.json", data_prefix=dict(img="images"), pipeline=steps)
    np.random.seed(seed)
    packed = dataset[0]
    sample = packed["data_samples"]
    labels, ownership = sample.gt_instance_labels.part_targets[0].numpy().astype(int)
    gray = np.array(Image.fromarray(packed["inputs"][0].numpy()).resize((48, 64), Image.NEAREST))
    expected = np.where(labels == 255, 0, 30 * (labels + 1) + 10 * (ownership == 0))
    assert (gray == expected).mean() > 0.9 and {0, 1} < set(ownership.ravel())
    np.testing.assert_array_equal(ownership == 255, np.isin(labels, (0, 255)))

    absent_index = sample.flip_indices[ABSENT_JOINT] if sample.flip else ABSENT_JOINT
    assert sample.gt_instance_labels.keypoint_weights[0].tolist() == [1] * 13 + [0]
    is_empty = sample.gt_fields.heatmaps.amax(dim=(1, 2)) == 0
    assert is_empty.nonzero().ravel().tolist() == [absent_index, UNKNOWN_JOINT]
