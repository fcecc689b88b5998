"""Prints the hardware, and runs every benchmark in its own process. Needs the `bench` extra.

The accuracy benchmarks run only if the datasets are in `data/`.
"""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from mmbodyparse.inference.host import get_thread_count


def describe_hardware():
    """Return one line with the processor, the GPUs and the versions of the runtimes."""
    import torch

    from mmbodyparse.inference.predictor import has_fast_bfloat16

    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.processor()
    bfloat16 = "with" if has_fast_bfloat16(torch.device("cpu")) else "without"
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    libraries = [f"{name} {version(name)}" for name in ("torch", "onnxruntime", "numba")]
    return (
        f"{processor} {bfloat16} bfloat16, {get_thread_count()} of {os.cpu_count()} cores; "
        f"{', '.join(gpus) or 'no GPU'}; Python {platform.python_version()}, {', '.join(libraries)}"
    )


def main():
    scripts = {path.stem: path for path in sorted(Path(__file__).parent.glob("[as]*_*.py"))}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=scripts, help="default: all")
    names = parser.parse_args().names or [
        name for name in scripts if name.startswith("speed_") or Path("data").is_dir()
    ]
    print(describe_hardware())
    failed_names = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, scripts[name]]).returncode:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"Failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
