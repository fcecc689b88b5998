import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from running import read_metrics, run_cli

from mmbodyparse.engine.hooks.prediction_writers import get_sample_names


@pytest.mark.parametrize(
    ("infos", "expected"),
    [
        ([dict(img_path="d/x/a.jpg"), dict(img_path="d/y/a.jpg")], ["x/a", "y/a"]),
        ([dict(img_path="d/x/a.jpg", sample_id="x/a")], ["x/a"]),
        (
            [dict(img_path=f"d/{n}") for n in ("a.jpg", "a.png", "b.1.png")],
            ["a.jpg", "a.png", "b.1"],
        ),
        ([dict(img_path="d/a.jpg", id=n, bbox=None) for n in (3, 7)], ["a_3", "a_7"]),
    ],
)
def test_sample_names_are_unique(infos, expected):
    class Dataset(list):
        get_data_info = list.__getitem__

    assert list(get_sample_names(Dataset(infos)).values()) == expected


@pytest.fixture
def nested(untrained_parser):
    """A dataset in which two directories contain the same file name."""
    for kind in ("images", "masks"):
        for index, directory in enumerate("xy"):
            Path(f"data/{kind}/val/{directory}").mkdir(parents=True)
            source = untrained_parser.root / kind / f"train/{index:04}.png"
            shutil.copy(source, f"data/{kind}/val/{directory}/a.png")
    options = ["test_dataloader.dataset.type=PascalPersonPartDataset", "custom_hooks=None"]

    def run_test(*flags, checkpoint=untrained_parser.checkpoint):
        arguments = [untrained_parser.config, checkpoint, "--data-root", "data", *flags]
        return run_cli("test", *arguments, "--cfg-options", *options)

    return SimpleNamespace(run_test=run_test, checkpoint=untrained_parser.checkpoint)


def test_nested_ids_keep_their_directories(nested):
    assert not nested.run_test("--out", "out", "--show-dir", "drawn", "--work-dir", "run")
    predicted, expected = (
        np.stack([Image.open(f"{root}/{directory}/a.png") for directory in "xy"])
        for root in ("out", "data/masks/val")
    )
    accuracy = 100 * (predicted == expected).mean()
    assert accuracy == pytest.approx(read_metrics("run")["aAcc"], abs=0.01)
    assert [Image.open(f"drawn/{name}/a.jpg").size for name in "xy"] == [(192, 96)] * 2


def test_only_the_same_checkpoints_results_are_replaced(nested, capsys):
    ground_truth = Path("data/masks/val/x/a.png").read_bytes()
    assert nested.run_test("--out", "data/masks/val", "--overwrite")
    assert Path("data/masks/val/x/a.png").read_bytes() == ground_truth
    assert not nested.run_test("--out", "out")
    assert not nested.run_test("--out", "out")
    shutil.copy(nested.checkpoint, "other.pth")
    capsys.readouterr()
    assert nested.run_test("--out", "out", checkpoint="other.pth")
    output = capsys.readouterr()
    assert "--overwrite" in output.err and "Iter(test)" not in output.out
    assert not nested.run_test("--out", "out", "--overwrite", checkpoint="other.pth")


def test_pose_predictions_and_visualizations(untrained_pose):
    command = ["test", untrained_pose.config, untrained_pose.checkpoint, *untrained_pose.shared]
    flags = ["--tta", "--amp", "--cfg-options", "test_dataloader.dataset.indices=3"]
    assert not run_cli(*command, "--out", "out", "--show-dir", "drawn", *flags)
    predictions = pickle.loads(Path("out/predictions.pkl").read_bytes())
    assert [sample["pred_instances"]["keypoints"].shape for sample in predictions] == [
        (1, 14, 2)
    ] * 3
    assert sorted(path.name for path in Path("drawn").glob("*.jpg")) == [
        f"{index:04}.jpg" for index in range(3)
    ]
    Path("user.pkl").write_text("user data")
    assert run_cli(*command, "--out", "user.pkl", *flags)
    assert Path("user.pkl").read_text() == "user data"


def test_configs_command_keeps_edited_copies():
    assert not run_cli("configs", "copy") and not run_cli("configs", "copy")
    original = Path("copy/quickstart.py").read_text()
    Path("copy/quickstart.py").write_text("edited")
    assert run_cli("configs", "copy")
    assert Path("copy/quickstart.py").read_text() == "edited"
    assert not run_cli("configs", "copy", "--overwrite")
    assert Path("copy/quickstart.py").read_text() == original
