"""The decorator that compiles loops with Numba.

Kernels fill arrays that the caller allocates and call no other kernel, which keeps their
compilation short. They cast indices to `np.uintp` to skip Numba's check for negative values.
"""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LOCK = threading.Lock()


@functools.cache
def _create_dispatcher(function: Callable) -> Callable:
    import numba
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    class LoadOnlyCache(FunctionCache):
        """Skips the import of Numba's compiler registries and SciPy when the code is cached."""

        def load_overload(self, signature: Any, target_context: Any) -> Any:
            rtsys.initialize(target_context)
            with self._guard_against_spurious_io_errors():
                return self._load_overload(signature, target_context)

    dispatcher = numba.njit(
        nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"}
    )(function)
    with suppress(RuntimeError):  # raised if no cache directory is writable
        dispatcher._cache = LoadOnlyCache(function)
    return dispatcher


def compile_kernel(function: Callable) -> Callable:
    """Compile `function` at its first call, to run without the GIL.

    The machine code is cached beside the source, or in the user's cache directory if the package
    is read-only. Numba is imported at that call too, so importing the package does not load it.
    """

    @functools.wraps(function)
    def call_compiled(*args: Any) -> Any:
        with _LOCK:
            dispatcher = _create_dispatcher(function)
        return dispatcher(*args)

    return call_compiled
