"""Applies `mmbodyparse._compat` when a process first imports MMSegmentation or MMPose.

Neither framework imports on current Python without those shims, and upstream's scripts and
spawned loader workers import a framework before any config. `mmbodyparse.pth` imports this module
at interpreter startup; it imports nothing more until then.
"""

import sys


class _ShimFinder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        # Match submodules only: `importlib.util.find_spec("mmpose")` must not import torch.
        if name.startswith(("mmseg.", "mmpose.", "mmdet.")):
            from importlib.util import find_spec

            if find_spec("mmbodyparse"):
                import mmbodyparse._compat  # noqa: F401


sys.meta_path.insert(0, _ShimFinder)
