import importlib
import json
import sys

import numpy as np
import pytest
from PIL import Image
from running import ROOT, run_process
from scipy.io import savemat

from mmbodyparse.structures.skeletons import COCO_JOINTS, LSP_JOINTS

CONVERTERS = ROOT / "tools/dataset_converters"


@pytest.fixture
def label_rules(monkeypatch):
    monkeypatch.syspath_prepend(CONVERTERS)
    return importlib.import_module("label_rules")


def make_annotation(box, outline=(), **joints):
    keypoints = [value for name in COCO_JOINTS for value in joints.get(name, (0, 0, 0))]
    return dict(image_id=1, bbox=box, keypoints=keypoints, segmentation=list(outline))


def test_coco_joints_are_reordered_and_unlabeled_limbs_are_absent(label_rules):
    annotation = make_annotation([0, 0, 9, 9], nose=(1, 2, 2), left_wrist=(3, 4, 1))
    person = sys.modules["sources"].convert_coco_person(annotation)
    wrist = LSP_JOINTS.index("left_wrist")
    assert person.joints[wrist].tolist() == [3, 4, 1] and person.joints.sum() == 8
    assert sorted(person.absent_joints) == [index for index in range(12) if index != wrist]
    assert person.face.tolist() == [[1, 2]]


def test_outline_wins_over_box_and_skeleton_breaks_ties(label_rules):
    annotations = [
        make_annotation([0, 0, 40, 40], [[0, 0, 40, 0, 40, 40, 0, 40]], nose=(15, 20, 2)),
        make_annotation([20, 0, 40, 40], [[20, 0, 60, 0, 60, 40, 20, 40]], nose=(44, 20, 2)),
        make_annotation([50, 0, 30, 40]),
    ]
    labels = np.ones((40, 100), np.uint8)
    labels[0] = 0
    people = [*map(sys.modules["sources"].convert_coco_person, annotations)]
    person_ids = label_rules.assign_person_ids(labels, people)
    assert person_ids[20, [5, 29, 30, 58, 70, 95]].tolist() == [1, 1, 2, 2, 3, 255]
    assert not person_ids[0].any()


def test_clothing_rules(label_rules):
    clothing, predicted = np.zeros((2, 60, 80), np.uint8)
    clothing[:40, :20], clothing[40:50, :20], clothing[:10, 20:30] = 14, 42, 2  # dress, skirt, bag
    predicted[5:20, :20], predicted[30:45, :10], predicted[:10, 20:30] = 2, 5, 4
    predicted[40:, 60:] = 1  # a bystander
    probabilities = np.eye(7)[predicted] + 0.1 * np.eye(7)[2]
    labels, person_ids = label_rules.label_clothing(probabilities, clothing)
    rows, columns = np.transpose([(2, 5), (10, 5), (25, 5), (35, 5), (45, 5), (5, 25), (50, 70)])
    assert labels[rows, columns].tolist() == [2, 2, 7, 7, 7, 0, 255]
    assert person_ids[rows, columns].tolist() == [1, 1, 1, 1, 1, 0, 255]


@pytest.mark.slow
def test_commands_prepare_lsp_with_teachers(tiny_parser, tiny_pose, tmp_path):
    image_path = sorted(tiny_parser.root.rglob("images/train/*"))[0]
    expected = np.array(
        Image.open(next(tiny_parser.root.rglob(f"masks/train/{image_path.stem}.*")))
    )
    for name in ("lsp/images/im0001.jpg", "voc_people/extra/a.jpg"):
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        Image.open(image_path).save(tmp_path / "data" / name, quality=98)
    joints = np.column_stack([np.linspace((5, 5), (90, 90), 14), np.arange(14) % 2])
    savemat("data/lsp/joints.mat", dict(joints=joints.T[..., None]))
    face = np.argwhere(expected == 1).mean(axis=0)[::-1]
    annotations = [make_annotation([0, 0, 96, 96], nose=(*face, 2))]
    document = dict(images=[dict(id=1, file_name="a.jpg")], annotations=annotations)
    (tmp_path / "data/voc_people/person_keypoints_extra.json").write_text(json.dumps(document))

    teacher = ["--teacher", tiny_parser.config, tiny_parser.checkpoint, "--teacher-side", 96]
    run_process(sys.executable, CONVERTERS / "prepare_masks.py", "voc", "--workers", 1, *teacher)
    labels = np.array(Image.open("data/body_parts/voc/masks/a.png"))
    assert (labels == expected).mean() > 0.9 and (labels == expected)[expected > 0].mean() > 0.5
    np.testing.assert_array_equal(Image.open("data/body_parts/voc/person_ids/a.png"), labels > 0)

    teacher = ["--teacher", tiny_pose.config, tiny_pose.checkpoint]
    run_process(sys.executable, CONVERTERS / "prepare_keypoints.py", "lsp", "voc", *teacher)
    (lsp,), (voc,) = (
        json.loads((tmp_path / f"data/body_parts/{name}/keypoints.json").read_text())["annotations"]
        for name in ("lsp", "voc")
    )
    keypoints = np.reshape(lsp["keypoints"], (14, 3))
    np.testing.assert_allclose(keypoints, joints * (1, 1, -1) + (0, 0, 2), atol=0.01)
    assert not lsp["box_is_person"] and voc["box_is_person"]
    head_joints = np.reshape(voc["keypoints"], (14, 3))[12:]
    assert voc["num_keypoints"] > 0
    assert (np.linalg.norm(head_joints[head_joints[:, 2] > 0, :2] - face, axis=1) < 15).all()
