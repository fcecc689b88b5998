import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from running import ROOT, read_metrics, run_cli
from safetensors.numpy import save_file
from scenes import create_figure, create_probabilities

from mmbodyparse.apis.prediction_cache import CachedPrediction
from mmbodyparse.apis.tuning import compute_mean_iou
from mmbodyparse.fileio.figures import write_figures
from mmbodyparse.graph import Settings, refine
from mmbodyparse.graph.pose_prior.network import load_weights

pytestmark = pytest.mark.slow


def load_tool(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / f"tools/{name}.py")))


def test_error_costs_are_derivatives_of_mean_iou():
    matrix = np.random.default_rng(0).integers(10_000, 90_000, (4, 4))
    costs = load_tool("train_pose_prior").compute_error_costs(matrix)
    for (truth, predicted), cost in np.ndenumerate(costs):
        changed = matrix.copy()
        changed[truth, truth] -= 1
        changed[truth, predicted] += 1
        loss = (compute_mean_iou(matrix) - compute_mean_iou(changed)) * 4 / 100
        np.testing.assert_allclose(cost, loss, rtol=1e-3)


def test_trained_prior_learns_labels_that_contradict_bones():
    def create_prediction(seed):
        image, labels, pose = create_figure(seed)
        probabilities = create_probabilities(labels)
        probabilities[[4, 6]] = probabilities[[4, 6]].sum(0) / 2
        swapped_labels = np.uint8([0, 1, 2, 3, 6, 5, 4])[labels]
        return CachedPrediction(image, swapped_labels, probabilities, pose)

    tensors = load_tool("train_pose_prior").train_prior(map(create_prediction, range(6)), 40)
    save_file(tensors, "prior.safetensors")
    image, labels, probabilities, pose, _ = create_prediction(6)
    trained, pretrained = (
        refine(image, probabilities, pose, settings=Settings(prior_weights=path)).argmax(0)
        for path in ("prior.safetensors", None)
    )
    is_swapped = np.isin(labels, (4, 6))
    assert (
        (trained == labels)[is_swapped].mean()
        > 0.7
        > 0.2
        > (pretrained == labels)[is_swapped].mean()
    )


def test_train_pose_prior_writes_usable_weights(tiny_models):
    write_figures(Path("data"), "tune")
    flags = [f"--{name.replace('_', '-')}={path}" for name, path in tiny_models.items()]
    load_tool("train_pose_prior").main([*flags, "--data-root=data", "--split=tune", "--steps=3"])
    ensemble = load_weights(Path("work_dirs/pose_prior.safetensors"))
    assert len(ensemble) == 3 and all(member["output.weight"].any() for member in ensemble)


def test_hook_reproduces_tuned_score(tiny_parser, capsys):
    arguments = [*map(str, (tiny_parser.config, tiny_parser.checkpoint, *tiny_parser.shared))]
    load_tool("tune_graph").main([*arguments, "--no-pose", "--trials", "4"])
    *_, summary, hook_line = capsys.readouterr().out.splitlines()
    unrefined, refined = map(float, re.findall(r"\d+\.\d+", summary))
    assert refined > unrefined + 0.5
    Path("tuned.py").write_text(f"_base_ = {arguments[0]!r}\n{hook_line}\n")
    options = ["--work-dir", "tuned", "--cfg-options", "test_dataloader.dataset.split=tune"]
    assert not run_cli("test", "tuned.py", *arguments[1:], *options)
    metrics = read_metrics("tuned")
    assert metrics["mIoU"] == pytest.approx(refined, abs=0.1)
    assert metrics["unrefined/mIoU"] == pytest.approx(unrefined, abs=0.1)
