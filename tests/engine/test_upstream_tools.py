import json
import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from matplotlib.axes import Axes
from PIL import Image
from running import run_cli

from mmbodyparse.checkpoints.packed import read_checkpoint

TWO_TRAINING_IMAGES = ["--cfg-options", "train_dataloader.dataset.indices=2"]


@pytest.mark.parametrize(
    ("name", "flag"), [("untrained_parser", "--shape"), ("untrained_pose", "--input-shape")]
)
def test_get_flops_counts_the_parameters(name, flag, request, capsys):
    model = request.getfixturevalue(name)
    assert not run_cli("tool", "get_flops", model.config, flag, 96, 96)
    millions = re.search(r"^Params: ([\d.]+)M", capsys.readouterr().out, re.MULTILINE)[1]
    state = read_checkpoint(model.checkpoint)["state_dict"]
    assert float(millions) * 1e6 == pytest.approx(sum(t.numel() for t in state.values()), rel=0.02)


@pytest.mark.parametrize("name", ["untrained_parser", "untrained_pose"])
def test_browse_dataset_writes_only_to_an_empty_directory(name, request, capsys):
    model = request.getfixturevalue(name)
    command = ["tool", "browse_dataset", model.config, *model.shared, "--not-show"]
    assert not run_cli(*command, "--output-dir", "out", *TWO_TRAINING_IMAGES)
    assert sorted(path.name for path in Path("out").iterdir()) == ["0000.png", "0001.png"]
    assert run_cli(*command, "--output-dir=out", *TWO_TRAINING_IMAGES)
    assert "is not empty" in capsys.readouterr().err


def test_benchmark_repeats_a_small_dataset(untrained_parser):
    model = untrained_parser
    flags = [*model.shared, "--work-dir", "out"]
    assert not run_cli("tool", "benchmark", model.config, model.checkpoint, *flags)
    (report,) = Path("out").glob("fps_*.json")
    assert "overall_fps_1" in json.loads(report.read_text())
    assert run_cli("tool", "benchmark", model.config, "absent.pth", *flags)


def test_confusion_matrix_pairs_masks_by_id(untrained_parser):
    model = untrained_parser
    flags = [*model.shared, "--cfg-options", "test_dataloader.dataset.indices=[2,0,1]"]
    assert not run_cli("test", model.config, model.checkpoint, "--out", "masks", *flags)
    for path in Path("masks").glob("*.png"):
        Image.open(model.root / "masks/val" / path.name).save(path)
    with patch.object(Axes, "imshow", autospec=True, side_effect=Axes.imshow) as imshow:
        assert not run_cli("tool", "confusion_matrix", model.config, "masks", "out", *flags)
    np.testing.assert_array_equal(imshow.call_args.args[1], 100 * np.eye(7))
    assert Path("out/confusion_matrix.png").is_file()


def test_analyze_logs_plots_a_training_log(untrained_parser):
    (log,) = untrained_parser.checkpoint.parent.glob("*/vis_data/scalars.json")
    with patch("matplotlib.pyplot.plot") as plot:
        assert not run_cli("tool", "analyze_logs", log, "--keys", "loss", "--out", "loss.png")
    assert plot.call_args.args == ([2], [json.loads(log.read_text())["loss"]])
    assert Path("loss.png").is_file()
