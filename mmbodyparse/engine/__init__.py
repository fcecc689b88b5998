"""MMEngine extensions: hooks, optimizer components and checkpoint loaders."""

from mmbodyparse import _compat  # noqa: F401
from mmbodyparse.checkpoints import packed  # noqa: F401

from .hooks.checkpoint_archive import CheckpointArchiveHook
from .hooks.divergence_check import DivergenceCheckHook
from .hooks.graph_refinement import GraphRefinementHook
from .hooks.resume import ResumeHook
from .hooks.setup_check import SetupCheckHook
from .hooks.split_overlap import SplitOverlapHook
from .optimizer_constructor import GroupedOptimWrapperConstructor
from .optimizer_wrapper import CpuAmpOptimWrapper

__all__ = [
    "CheckpointArchiveHook",
    "CpuAmpOptimWrapper",
    "DivergenceCheckHook",
    "GraphRefinementHook",
    "GroupedOptimWrapperConstructor",
    "ResumeHook",
    "SetupCheckHook",
    "SplitOverlapHook",
]
