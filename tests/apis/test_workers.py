import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

from mmbodyparse import BodyParser
from mmbodyparse.apis.workers import map_in_processes
from mmbodyparse.cli.predict import SAMPLE_IMAGE


def test_pickled_prediction_builds_the_same_result():
    parser = BodyParser("tiny", class_map=dict(lower_arm="upper_arm"))
    (prediction,) = parser.generate_predictions([SAMPLE_IMAGE])
    result, expected = pickle.loads(pickle.dumps(prediction)).build_result(), parser(SAMPLE_IMAGE)
    assert result.classes == expected.classes and expected.person_ids.any()
    for name in ("labels", "person_ids", "poses"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))


@pytest.mark.slow
def test_workers_exit_when_the_parent_is_killed():
    program = (
        "import os, signal\n"
        "from operator import call\n"
        "from mmbodyparse.apis.workers import map_in_processes\n"
        "results = map_in_processes(call, [os.getppid], 1)\n"
        "print(next(results) == os.getpid(), flush=True)\n"
        "os.kill(os.getpid(), signal.SIGKILL)\n"
    )
    # The worker inherits the pipes, so `run` returns only after it has exited.
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (process.returncode, process.stdout) == (-signal.SIGKILL, b"True\n")


@pytest.mark.slow
def test_killed_worker_raises_after_the_earlier_results():
    results = map_in_processes(signal.raise_signal, [signal.SIGINT, signal.SIGKILL, 0], 1)
    assert next(results) is None  # workers ignore SIGINT
    with pytest.raises(ChildProcessError, match="--resume"):
        next(results)
