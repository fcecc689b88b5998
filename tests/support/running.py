"""Runs the commands from tests."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from mmbodyparse.cli import main

ROOT = Path(__file__).parents[2]


def run_cli(*arguments):
    """Run `mmbodyparse` in this process, and return its exit status."""
    return main([str(argument) for argument in arguments])


def run_process(*arguments, env=None, timeout=600, **options):
    """Run a program on one thread, assert that it succeeds, and return its standard output."""
    env = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHON": sys.executable, **(env or {})}
    result = subprocess.run(
        list(map(str, arguments)),
        env=env,
        timeout=timeout,
        capture_output=True,
        text=True,
        **options,
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-12000:]
    return result.stdout


def find_upstream_script(package, name):
    """Return the path of `tools/NAME.py` in the installed mmseg or mmpose."""
    return Path(find_spec(package).origin).parent / f".mim/tools/{name}.py"


def read_metrics(work_dir):
    """Return the metrics of the only test run in `work_dir`."""
    (path,) = Path(work_dir).glob("*/*.json")
    return {k: v for k, v in json.loads(path.read_text()).items() if "time" not in k}
