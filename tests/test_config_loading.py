from pathlib import Path

import pytest

from mmbodyparse.config import decodes_bfloat16, load_config
from mmbodyparse.errors import InputError


def test_dataset_options_reach_wrapped_datasets_and_heads():
    Path("names.txt").write_text("background\nhat\nshoe\n")
    Path("wrapped.py").write_text(
        "default_scope = 'mmseg'\n"
        "data_root = 'old'\n"
        "model = dict(decode_head=dict(num_classes=7), auxiliary_head=dict(channels=7))\n"
        "datasets = [dict(data_root='old', ann_file='old/ids.txt'), dict(ann_file='fixed.txt')]\n"
        "train_dataloader = dict(dataset=dict(type='ConcatDataset', datasets=datasets))\n"
        "test_dataloader = dict(dataset=dict(data_root='old', bbox_file='old/boxes.json'))\n"
        "test_evaluator = [dict(ann_file='old/a.json'), dict(ann_file='older/a.json')]\n"
    )
    cfg = load_config("wrapped.py", dict(data_root="new", classes="names.txt", skip_unlabeled=True))
    expected = dict(
        data_root="new", skip_unlabeled=True, metainfo=dict(classes=["background", "hat", "shoe"])
    )
    assert cfg.train_dataloader.dataset.datasets == [
        expected | dict(ann_file="old/ids.txt"),
        dict(ann_file="fixed.txt"),
    ]
    assert cfg.test_dataloader.dataset == expected | dict(bbox_file="new/boxes.json")
    assert [metric.ann_file for metric in cfg.test_evaluator] == ["new/a.json", "older/a.json"]
    assert cfg.model == dict(decode_head=dict(num_classes=3), auxiliary_head=dict(channels=7))


def test_pose_config_rejects_class_names():
    with pytest.raises(InputError, match="only to segmentation configs"):
        load_config("quickstart_pose.py", dict(classes=["a", "b"]))


@pytest.mark.parametrize(("head", "expected"), [("HCRNHead", True), ("HeatmapHead", False)])
def test_head_declares_bfloat16_support(head, expected):
    cfg = load_config("quickstart_pose.py", {"model.head.type": head})
    assert decodes_bfloat16(cfg) is expected
