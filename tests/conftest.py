import os
from types import SimpleNamespace

import pytest
from filelock import FileLock
from running import ROOT, run_cli

_TRAINED_FIXTURES = {"tiny_parser", "tiny_pose", "untrained_parser", "untrained_pose"}

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers share the cores


def pytest_collection_modifyitems(items):
    for item in items:
        # A test may also get a fixture's name as a parameter.
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        if _TRAINED_FIXTURES & {*item.fixturenames, *map(str, parameters.values())}:
            item.add_marker(pytest.mark.slow)


def train_once(tmp_path_factory, config_name, iteration_count):
    """Train a quickstart config, in a directory that the workers of pytest-xdist share."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    work_dir, config = base / f"{config_name}_{iteration_count}", ROOT / f"configs/{config_name}.py"
    checkpoint, root = work_dir / f"iter_{iteration_count}.pth", base / "figures"
    shared = ["--data-root", root]
    options = [f"train_cfg.max_iters={iteration_count}", "param_scheduler.0.end=20"]
    options.append(f"default_hooks.logger.interval={iteration_count}")
    with FileLock(f"{work_dir}.lock"):
        if not checkpoint.exists():
            flags = ["--work-dir", work_dir, "--no-validate", "--cfg-options", *options]
            assert not run_cli("train", config, *shared, *flags)
    return SimpleNamespace(config=config, checkpoint=checkpoint, shared=shared, root=root)


@pytest.fixture(scope="session")
def tiny_parser(tmp_path_factory):
    return train_once(tmp_path_factory, "quickstart", 200)


@pytest.fixture(scope="session")
def tiny_pose(tmp_path_factory):
    return train_once(tmp_path_factory, "quickstart_pose", 400)


@pytest.fixture(scope="session")
def untrained_parser(tmp_path_factory):
    """A two-iteration checkpoint, for tests that do not depend on accuracy."""
    return train_once(tmp_path_factory, "quickstart", 2)


@pytest.fixture(scope="session")
def untrained_pose(tmp_path_factory):
    """A two-iteration checkpoint, for tests that do not depend on accuracy."""
    return train_once(tmp_path_factory, "quickstart_pose", 2)


@pytest.fixture(scope="session")
def tiny_models(tiny_parser, tiny_pose):
    """The arguments of `BodyParser` for the two trained models."""
    return dict(
        config=tiny_parser.config,
        checkpoint=tiny_parser.checkpoint,
        pose_config=tiny_pose.config,
        pose_checkpoint=tiny_pose.checkpoint,
    )


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
