"""The tools in fresh processes: distributed runs, upstream's entry points and the scripts."""

import os
import runpy
import socket
import sys
from pathlib import Path

import pytest
from running import ROOT, find_upstream_script, read_metrics, run_cli, run_process


def create_launch_environment(gpu_count):
    """Return variables that select a free port and, for `gpu_count=0`, hide the GPUs."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return dict(PORT=str(port)) | ({} if gpu_count else dict(CUDA_VISIBLE_DEVICES=""))


@pytest.mark.parametrize(
    ("name", "backend"),
    [("untrained_parser", "gloo"), ("untrained_parser", "nccl"), ("untrained_pose", "nccl")],
)
def test_distributed_run_matches_one_process(name, backend, request):
    import torch

    gpu_count = min(torch.cuda.device_count(), 2) if backend == "nccl" else 0
    if backend == "nccl" and not gpu_count:
        pytest.skip("requires a GPU")
    model, process_count = request.getfixturevalue(name), gpu_count or 2
    Path("rank_hook.py").write_text(
        "import numpy, pathlib\n"
        "from mmengine import HOOKS, hooks\n"
        "@HOOKS.register_module()\n"
        "class RandomNumberHook(hooks.Hook):\n"
        "    def before_train(self, runner):\n"
        "        state = numpy.random.get_state()[1][0]\n"
        "        pathlib.Path(f'rank_{runner.rank}.txt').write_text(str(state))\n"
    )
    Path("ranks.py").write_text(
        f"_base_ = {str(model.config)!r}\n"
        "custom_imports = dict(imports=['mmbodyparse.engine', 'rank_hook'])\n"
        "custom_hooks = [dict(type='RandomNumberHook')]\n"
        "train_cfg = dict(max_iters=4)\n"
        "train_dataloader = dict(batch_size=2)\n"
    )
    path = os.pathsep.join([os.getcwd(), os.environ.get("PYTHONPATH", "")])
    log = run_process(
        *(ROOT / "tools/dist_train.sh", "ranks.py", process_count, *model.shared),
        *("--work-dir", "run", "--amp", "--no-validate", "--resume", model.checkpoint),
        env=create_launch_environment(gpu_count) | dict(PYTHONPATH=path),
    )
    assert "resumed epoch: 0, iter: 2" in log
    assert len({path.read_text() for path in Path().glob("rank_*.txt")}) == process_count

    files = model.config, "run/iter_4.pth"
    flags = [*model.shared, "--cfg-options", "test_dataloader.dataset.indices=5", "--work-dir"]
    run_process(
        *(ROOT / "tools/dist_test.sh", *files, process_count, "--show-dir", "drawn"),
        *(*flags, "distributed"),
        env=create_launch_environment(gpu_count),
    )
    assert not run_cli("test", *files, "--show-dir", "expected", *flags, "single")
    # With a GPU, the single process runs there, and the gloo ranks on the CPU.
    tolerance = 0.3 if torch.cuda.is_available() else 0.05
    assert read_metrics("distributed") == pytest.approx(read_metrics("single"), abs=tolerance)
    for name in (f"{index:04}.jpg" for index in range(5)):
        size = Path("expected", name).stat().st_size
        assert Path("drawn", name).stat().st_size == pytest.approx(size, rel=0.05)


def test_upstream_train_script_with_spawned_workers(untrained_pose):
    options = ["train_cfg.max_iters=2", "train_dataloader.num_workers=1"]
    options += ["env_cfg.mp_cfg.mp_start_method=spawn"]
    script = find_upstream_script("mmpose", "train")
    flags = ["--work-dir", "run", "--no-validate", "--cfg-options", *options]
    log = run_process(sys.executable, script, untrained_pose.config, *flags)
    assert "Saving checkpoint at 2 iterations" in log


def test_upstream_test_script_scores_as_ours(untrained_parser):
    files = untrained_parser.config, untrained_parser.checkpoint
    options = ["--cfg-options", "test_dataloader.dataset.indices=4"]
    script = find_upstream_script("mmseg", "test")
    run_process(sys.executable, script, *files, "--work-dir", "upstream", *options)
    assert not run_cli("test", *files, "--work-dir", "ours", *options)
    assert read_metrics("upstream") == pytest.approx(read_metrics("ours"), abs=0.011)


def test_framework_apis_work_in_any_order_from_the_clone_root(untrained_parser, untrained_pose):
    code = """
import sys
from mmseg import apis as seg
from mmpose import apis as pose
from mmpose.datasets import CocoDataset
image, *files = sys.argv[1:]
parser = seg.init_model(*files[:2], device="cpu")
estimator = pose.init_model(*files[2:], device="cpu")
keypoints = pose.inference_topdown(estimator, image)[0].pred_instances.keypoints
labels = seg.inference_model(parser, image).pred_sem_seg.data
print(keypoints.shape, tuple(labels.shape), CocoDataset._load_metainfo()["num_keypoints"])
"""
    files = [file for m in (untrained_parser, untrained_pose) for file in (m.config, m.checkpoint)]
    image = untrained_parser.root / "images/train/0000.png"
    output = run_process(sys.executable, "-c", code, image, *files, cwd=ROOT)
    assert output.endswith("(1, 14, 2) (1, 96, 96) 17\n")


def test_import_and_help_load_no_framework():
    code = (
        "import sys, mmbodyparse.cli\n"
        "try: mmbodyparse.cli.main(['predict', '--help'])\n"
        "except SystemExit: print({'torch', 'numpy', 'mmengine'} & set(sys.modules))"
    )
    assert run_process(sys.executable, "-c", code).endswith("set()\n")


@pytest.mark.parametrize(
    ("name", "files"), [("train", ["my config.py"]), ("test", ["my config.py", "a.pth"])]
)
def test_slurm_scripts_preserve_arguments(name, files, tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    env = dict(PATH=f"{tmp_path}:{os.environ['PATH']}", GPUS="8")
    words = run_process(ROOT / f"tools/slurm_{name}.sh", "gpu", "job", *files, env=env).splitlines()
    assert "--ntasks=8" in words and "--partition=gpu" in words
    assert words[-len(files) - 3 :] == [f"{ROOT}/tools/{name}.py", *files, "--launcher", "slurm"]


def test_cpu_option_installs_torch_before_the_package(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    get_steps = runpy.run_path(str(ROOT / "tools/install.py"))["get_steps"]
    first_step, *other_steps = get_steps("demo", cpu_only=True)
    assert first_step[-3:] == ["https://download.pytorch.org/whl/cpu", "torch", "torchvision"]
    assert other_steps == get_steps("demo", cpu_only=False)
    assert other_steps[-1] == ["mmbodyparse", "demo"]
