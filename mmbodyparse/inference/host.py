"""The resources and the global state of the host process."""

import ctypes
import os
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

import numpy as np


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS`, which torchrun sets, or the number of usable CPUs."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else os.process_cpu_count() or 1


@contextmanager
def preserve_global_state() -> Iterator[None]:
    """Restore the warning filters and the random states of Python and NumPy on exit.

    Importing OpenMMLab and building its models changes them.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with warnings.catch_warnings():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def has_cuda_device() -> bool:
    """Return whether torch can use a CUDA GPU. Imports torch only if a driver reports one."""
    if not find_spec("torch"):
        return False
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        has_driver = driver.cuInit(0) == 0  # fails if no device is visible
    except OSError:
        has_driver = os.path.exists("/dev/kfd")  # ROCm, which torch also calls CUDA
    return has_driver and import_module("torch").cuda.is_available()
