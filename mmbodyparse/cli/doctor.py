"""The `doctor` command. It imports the stack in a subprocess, since the import may crash."""

import platform
import subprocess
import sys
from argparse import Namespace
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from mmbodyparse.errors import INSTALL_MMPOSE

_PACKAGES = (
    "mmbodyparse", "torch", "torchvision", "timm", "numpy", "numba", "onnxruntime", "av",
    "mmengine", "mmcv", "mmcv-lite", "mmsegmentation", "mmpose", "mmdet", "pycocotools",
    "xtcocotools", "setuptools", "opencv-python", "opencv-python-headless",
)  # fmt: skip
_PINNED_VERSIONS = {"mmengine": "0.10.7", "mmsegmentation": "1.2.2", "mmdet": "3.3.0"}
_PROBE_TIMEOUT_SECONDS = 600
# The frameworks are imported first, as upstream's scripts and spawned loader workers do.
_PROBE = """
import mmseg.apis, mmpose.apis
import mmbodyparse.engine, mmbodyparse.graph, mmbodyparse.pose, mmbodyparse.seg
import av, mmengine.device, pi_heif, torch
from mmbodyparse.inference.predictor import has_fast_bfloat16
av.Codec("libx264", "w")
device = torch.device(mmengine.device.get_device())
torch.nn.Conv2d(1, 1, 1).to(device)(torch.ones(1, 1, 1, 1, device=device)).item()
print(device, "with" if has_fast_bfloat16(device) else "without", "fast bfloat16")
"""
_FIX_OPENCV = (
    "pip uninstall -y opencv-python && pip install --force-reinstall opencv-python-headless"
)
_FIX_TORCH = "pip install --upgrade --force-reinstall torch torchvision"
_FIX_MMCV = "pip uninstall -y mmcv mmcv-lite && pip install mmcv-lite==2.1.0"
_FIX_SETUPTOOLS = "pip install 'setuptools<80.9'"
# Installing the package, unlike putting it on PYTHONPATH, installs `mmbodyparse.pth`.
_FIX_STARTUP_HOOK = "pip install --force-reinstall --no-deps --editable PATH_OF_THE_CLONE"
_FIXES_BY_ERROR_TEXT = {
    "libGL.so": _FIX_OPENCV,
    "libgthread": _FIX_OPENCV,
    "libxcb": _FIX_OPENCV,
    "torchvision::nms": _FIX_TORCH,
    "no kernel image": _FIX_TORCH,
    "mmcv/_ext": _FIX_MMCV,
    "No module named 'mmcv._ext'": _FIX_STARTUP_HOOK,
    "No module named 'xtcocotools'": _FIX_STARTUP_HOOK,
    "pkg_resources": _FIX_SETUPTOOLS,
    "numpy.dtype size changed": "pip install --upgrade pycocotools",
    "Numba needs NumPy": "pip install --upgrade numba",
    "UnknownCodecError": "pip install --force-reinstall --only-binary av av",
    "'ftfy'": "pip install ftfy regex",
    "'regex'": "pip install ftfy regex",
}


def _parse_version(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("+")[0].split(".")[:2] if part.isdigit())


def find_problems(versions: Mapping[str, str], probe_error: str = "") -> list[tuple[str, str]]:
    """Diagnose an installation.

    Args:
        versions: The installed versions by distribution name.
        probe_error: The standard error of the probe process, if it failed.

    Returns:
        A description and a fix command for each problem.
    """
    problems = [
        (f"{name} is not {version}", f"pip install {name}=={version}")
        for name, version in _PINNED_VERSIONS.items()
        if versions.get(name) != version
    ]
    if versions.get("mmpose") != "1.3.2":
        problems.append(("mmpose is not 1.3.2", INSTALL_MMPOSE))
    mmcv_versions = [versions[name] for name in ("mmcv", "mmcv-lite") if name in versions]
    if len(mmcv_versions) != 1 or not (2, 0) <= _parse_version(mmcv_versions[0]) < (2, 2):
        problems.append(("exactly one of mmcv and mmcv-lite 2.0 or 2.1 is required", _FIX_MMCV))
    if _parse_version(versions.get("torch", "0")) < (2, 11):
        problems.append(("torch 2.11 or later is required", _FIX_TORCH))
    if _parse_version(versions.get("numpy", "0")) < (2, 0):
        problems.append(("NumPy 2 is required", "pip install 'numpy>=2'"))
    if not (0,) < _parse_version(versions.get("setuptools", "0")) < (80, 9):
        problems.append(("MMEngine requires pkg_resources", _FIX_SETUPTOOLS))
    if probe_error:
        fixes = (fix for text, fix in _FIXES_BY_ERROR_TEXT.items() if text in probe_error)
        fix_command = next(fixes, None)
        if fix_command or not problems:
            fallback = "install mmbodyparse in a new virtual environment"
            problems.append((probe_error.strip().splitlines()[-1], fix_command or fallback))
    return problems


def _run_probe() -> tuple[str, str]:
    """Return the device description and the error text, one of which is empty."""
    try:
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE],
            capture_output=True,
            text=True,
            timeout=_PROBE_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return "", f"the imports did not finish in {_PROBE_TIMEOUT_SECONDS} s"
    if probe.returncode:
        return "", probe.stderr.strip() or f"exit status {probe.returncode}"
    return probe.stdout.strip(), ""


def _run_doctor(args: Namespace) -> int:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        for distribution in metadata.distributions(name=name):
            versions.setdefault(name, distribution.version)
    device, probe_error = _run_probe()
    for name, value in {**versions, "device": device or "unknown"}.items():
        print(f"{name:24}{value}")
    problems = find_problems(versions, probe_error)
    for description, fix_command in problems:
        print(f"\nProblem: {description}\n    Fix: {fix_command}")
    if not problems:
        print("\nNo problems found.")
    return int(bool(problems))


def add_commands(commands: Any) -> None:
    doctor = commands.add_parser("doctor", help="check the installation, and print fixes")
    doctor.set_defaults(run=_run_doctor)
