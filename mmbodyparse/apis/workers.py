"""Worker processes, for the stages that the GIL would keep behind a GPU."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import cv2

from mmbodyparse.inference.streaming import map_in_pool


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _initialize_worker() -> None:
    # On an interrupt the parent shuts the pool down, after the writes that are in progress.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    cv2.setNumThreads(1)


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], process_count: int
) -> Generator[R]:
    """Yield `function(item)` in order. The workers exit with the caller, even if that is killed.

    Raises:
        ChildProcessError: If a worker is killed.
    """
    context = multiprocessing.get_context("spawn")  # CUDA and threads do not survive a fork
    pool = ProcessPoolExecutor(process_count, context, _initialize_worker)
    try:
        yield from map_in_pool(function, items, pool, 2 * process_count)
    except BrokenExecutor as error:
        raise ChildProcessError(
            "A worker process was killed, possibly for lack of memory. Run again with --resume; "
            "OMP_NUM_THREADS limits the number of workers."
        ) from error
