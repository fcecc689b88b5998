"""The exported projects, used as their READMEs describe and without mmbodyparse."""

import ast
import json
import re
import sys
from pathlib import Path

import isort
import numpy as np
import pytest
from PIL import Image
from running import ROOT, find_upstream_script, run_process
from scenes import create_figure
from scipy.io import savemat
from yapf.yapflib.yapf_api import FormatCode

pytestmark = pytest.mark.slow
REPOSITORIES = dict(mmseg="mmsegmentation", mmpose="mmpose")


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("upstream")
    run_process(sys.executable, ROOT / "tools/export_upstream.py", directory)
    return directory


def write_pascal(root):
    image, labels, _ = create_figure()
    for path, pixels in (("JPEGImages/a.jpg", image), ("SegmentationPart/a.png", labels)):
        (root / path).parent.mkdir(parents=True)
        Image.fromarray(pixels).save(root / path)
    for split in ("train", "val"):
        (root / f"{split}_id.txt").write_text("a\n")


def write_mpii(root):
    image, _, pose = create_figure()
    for name in ("images", "annotations"):
        (root / name).mkdir(parents=True)
    Image.fromarray(image).save(root / "images/1.jpg")
    joints = pose[0, [*range(6), 2, 12, 12, 13, *range(6, 12)], :2].tolist()
    person = dict(image="1.jpg", joints=joints, joints_vis=[1] * 16, center=[48, 48], scale=0.5)
    for split in ("train", "val"):
        (root / f"annotations/mpii_{split}.json").write_text(json.dumps([person]))
    head_boxes = np.array([[[40], [5]], [[56], [25]]])
    savemat(root / "annotations/mpii_gt_val.mat", dict(headboxes_src=head_boxes))


@pytest.mark.parametrize("package", REPOSITORIES)
def test_project_follows_upstream_style(package, output_directory, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from upstream.formatting import ISORT_SETTINGS, YAPF_STYLES

    root = output_directory / REPOSITORIES[package]
    run_process(sys.executable, "-m", "flake8", "--isolated", "--jobs=1", root)
    for path in root.rglob("*.py"):
        source = path.read_text()
        ast.parse(source, feature_version=(3, 8))
        assert "mmbodyparse" not in source and "strict=" not in source, path
        assert isort.check_code(source, known_first_party=[package], **ISORT_SETTINGS), path
        assert FormatCode(source, style_config=YAPF_STYLES[package])[0] == source, path
        assert source.startswith("_base_" if path.parent.name == "configs" else "# Copyright")


@pytest.mark.parametrize("package", REPOSITORIES)
def test_readme_commands_train_and_test(package, output_directory, tmp_path):
    Path("projects").symlink_to(output_directory / REPOSITORIES[package] / "projects")
    Path("tools").symlink_to(find_upstream_script(package, "train").parent)
    Path("sitecustomize.py").write_text("import sys\nsys.modules['mmbodyparse'] = None\n")
    options = ["param_scheduler=None", "model.backbone.init_cfg=None", "model.backbone.depth=50"]
    options += ["train_dataloader.batch_size=1", "model.backbone.base_channels=8"]
    for split in ("train", "val", "test"):
        options += [
            f"{split}_dataloader.{o}" for o in ("num_workers=0", "persistent_workers=False")
        ]
    if package == "mmseg":
        write_pascal(Path("data/pascal_person_part"))
        options += ["train_cfg.max_iters=1", "test_dataloader.dataset.pipeline.1.scale=(96,96)"]
        options.append("val_dataloader.dataset.pipeline.1.scale=(96,96)")
        options.append("model.decode_head.in_channels=[32,64,128,256]")
        checkpoint, metric = "run/iter_1.pth", "mIoU"
    else:
        write_mpii(Path("data/mpii"))
        options += ["train_cfg.max_epochs=1", "model.head.in_channels=256"]
        checkpoint, metric = "run/epoch_1.pth", "PCK"
    (readme,) = Path("projects").glob("*/README.md")
    setup, train, test, _ = re.findall(r"```shell\n(.*)\n```", readme.read_text())
    flags = '--work-dir run --cfg-options "$@"'
    script = f'set -e; python() {{ "$PYTHON" "$@"; }}; {setup}; {train} {flags}; {test} {flags}'
    environment = dict(PYTHONPATH=str(tmp_path), CHECKPOINT=checkpoint)
    log = run_process("bash", "-c", script, "bash", *options, env=environment)
    assert re.search(rf"\(test\) \[1/1\].* {metric}: \d", log)
