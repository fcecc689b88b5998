"""Installs this clone into .venv, and optionally runs a first command. Requires only Python."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
COMMANDS = {
    "demo": ["mmbodyparse", "demo"],
    "quickstart": ["mmbodyparse", "quickstart"],
    "test": ["pytest", "--numprocesses=2"],
}


def get_steps(command, cpu_only):
    """Return the arguments of each `python -m` call, in order."""
    install = ["pip", "install", "--quiet"]
    steps = []
    if cpu_only and sys.platform == "linux":  # elsewhere, PyPI's build has no CUDA libraries
        steps.append([*install, "--index-url", TORCH_CPU_INDEX, "torch", "torchvision"])
    steps += [
        [*install, "--editable", ".[dev]" if command == "test" else ".[analysis]"],
        [*install, "--no-deps", "mmpose==1.3.2"],
        # Upstream requires the OpenCV build that links to libGL, which servers lack.
        ["pip", "uninstall", "--quiet", "--yes", "opencv-python", "opencv-python-headless"],
        [*install, "--no-deps", "opencv-python-headless"],
    ]
    return [*steps, COMMANDS[command]] if command else steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="?", choices=COMMANDS, help="what to run afterwards")
    parser.add_argument("--cpu", action="store_true", help="install torch without CUDA libraries")
    args = parser.parse_args()
    if sys.version_info < (3, 14):  # noqa: UP036  # before an unusable .venv is created
        sys.exit("Run this with Python 3.14 or later.")
    if not (ROOT / ".venv").exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    python = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    for step in get_steps(args.command, args.cpu):
        if status := subprocess.run([python, "-m", *step], cwd=ROOT).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
