from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from running import ROOT, read_metrics, run_cli

from mmbodyparse.config import get_dataloaders, load_config

CONFIG = ROOT / "configs/finetune.py"


def test_class_file_in_config_sets_names_and_class_count():
    Path("names.txt").write_text("null\nskin\nhair\n")
    Path("config.py").write_text(f"_base_ = {str(CONFIG)!r}\nclasses = 'names.txt'\n")
    cfg = load_config("config.py")
    assert cfg.model.decode_head.num_classes == 3
    names = [dataloader.dataset.metainfo.classes for dataloader in get_dataloaders(cfg)]
    assert names == [["null", "skin", "hair"]] * 3


def test_zero_workers_disables_persistent_workers():
    cfg = load_config(
        ROOT / "configs/_base_/attentive_pascal_20k.py", {"val_dataloader.num_workers": 0}
    )
    assert cfg.train_dataloader.persistent_workers and not cfg.val_dataloader.persistent_workers


def add_samples(split, count):
    for directory in (f"data/rgb/{split}", f"data/gt/{split}"):
        Path(directory).mkdir(parents=True)
    for index in range(count):
        Image.new("RGB", (32, 32), (index, 0, 0)).save(f"data/rgb/{split}/{index}.png")
        np.save(f"data/gt/{split}/{index}_mask.npy", np.eye(32))
    Image.new("RGB", (32, 32)).save(f"data/rgb/{split}/unlabeled.png")


@pytest.mark.slow
def test_result_counts_test_images_that_were_also_validated():
    add_samples("train", 2)
    add_samples("valid", 2)
    Path("names.txt").write_text("null\nskin\n")
    Path("config.py").write_text(
        f"_base_ = {str(CONFIG)!r}\n"
        "backbone = dict(type='ResNetV1c', depth=18, stem_channels=4, base_channels=4)\n"
        "model = dict(backbone=dict(backbone, _delete_=True), decode_head=dict(channels=[8] * 4))\n"
        "load_from = None\n"
        "train_cfg = dict(max_iters=2)\n"
        "train_dataloader = dict(batch_size=2, num_workers=0)\n"
        "val_dataloader = test_dataloader = dict(num_workers=0)\n"
    )
    flags = ["--data-root=data", "--images=rgb", "--masks=gt", "--classes=names.txt"]
    flags.append("--skip-unlabeled")
    assert run_cli("train", "config.py", *flags, "--work-dir", "run") == 0
    test_command = ("test", "config.py", "run/iter_2.pth", *flags, "--work-dir")
    assert run_cli(*test_command, "on_val") == 0
    assert read_metrics("on_val")["images_also_in_validation"] == 2
    add_samples("test", 1)
    assert run_cli(*test_command, "on_test") == 0
    assert set(read_metrics("on_test")) == {"aAcc", "mIoU", "mAcc"}
