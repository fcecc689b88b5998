import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from figure_pair import create_figure_pair
from no_torch import NO_TORCH_PRELUDE
from PIL import Image
from running import run_cli, run_process

from mmbodyparse import BodyParser
from mmbodyparse.errors import InputError

BUNDLE_SCRIPT = """
import numpy as np
from mmbodyparse import BodyParser
result = BodyParser("bundle")("a.png")
np.savez("result.npz", labels=result.labels, poses=result.poses)
"""


def test_bundle_of_own_models_runs_without_torch_and_agrees_with_it(tiny_models):
    flags = [f"--{key.replace('_', '-')}={path}" for key, path in tiny_models.items()]
    assert run_cli("export", "--out", "bundle", *flags) == 0
    image = create_figure_pair()[0]
    Image.fromarray(image).save("a.png")
    run_process(sys.executable, "-c", NO_TORCH_PRELUDE + BUNDLE_SCRIPT)
    actual, expected = np.load("result.npz"), BodyParser(**tiny_models)(image)
    assert (actual["labels"] == expected.labels).mean() > 0.99
    assert len(expected.poses) == 2
    assert np.median(np.abs(actual["poses"] - expected.poses)) < 0.1

    flipped, expected = (
        BodyParser(flip_test=True, **model)(image) for model in (dict(model="bundle"), tiny_models)
    )
    assert np.median(np.abs(flipped.poses - expected.poses)) < 0.1

    # The files' documented inputs and outputs.
    crop = image[:91, :157]
    feed = dict(images=crop.transpose(2, 0, 1)[None].astype(np.float32))
    (maps,) = onnxruntime.InferenceSession("bundle/parser.onnx").run(["probabilities"], feed)
    expected = BodyParser(refine=False, **tiny_models)(crop).probabilities
    assert np.abs(maps[0] - expected).mean() < 1e-3
    (heatmaps,) = onnxruntime.InferenceSession("bundle/pose.onnx").run(["heatmaps"], feed)
    assert heatmaps.shape == (1, 14, 24, 24)


def test_export_refuses_to_replace_a_foreign_file(capsys):
    Path("parser.onnx").write_text("mine")
    assert run_cli("export", "--out", ".") == 1
    assert "parser.onnx" in capsys.readouterr().err
    assert Path("parser.onnx").read_text() == "mine"


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ([], "cannot be read"),
        (dict(format_version=2), "Upgrade"),
        (dict(format_version=1), "lists no parser"),
        (dict(format_version=1, parser=dict(labels=["a"], preprocessing={})), r"parser\.onnx"),
    ],
)
def test_invalid_bundle_is_named(manifest, message):
    Path("bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=message):
        BodyParser(Path())
