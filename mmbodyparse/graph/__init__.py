"""Pose-guided graph refinement on NumPy arrays. Imports neither torch nor OpenMMLab.

Implements sections 2.2 to 2.6 of "Graph-Boosted Attentive Network for Semantic Body Parsing".

Shape letters in this package:
    H, W: image rows and columns.       C: classes.
    N: people.                          B: bones of one person.
    L: superpixel layers.               M: superpixels of all layers.
    F: superpixels of the finest layer, which are the first F of the M.
    A, S: the pixels and the superpixels that are nodes of the graph.
"""

from mmbodyparse.structures.skeletons import LSP_JOINTS, convert_to_lsp

from .bones import BONES, BoneTable
from .fusion import PartMaps, fuse_part_maps
from .labels import compute_label_map
from .model import Graph, build_graph, refine
from .settings import Settings

__all__ = [
    "BONES",
    "LSP_JOINTS",
    "BoneTable",
    "Graph",
    "PartMaps",
    "Settings",
    "build_graph",
    "compute_label_map",
    "convert_to_lsp",
    "fuse_part_maps",
    "refine",
]
