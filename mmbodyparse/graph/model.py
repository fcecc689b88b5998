"""The graph of pixels and superpixels, and `refine`, which builds and solves it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.errors import InputError
from mmbodyparse.structures.skeletons import convert_to_lsp

from .bones import Bones, BoneTable
from .edges import Edges, build_edges
from .fusion import PartMaps, fuse_in_place
from .pose_prior import compute_pose_prior
from .settings import Settings
from .solver import build_system, solve_system
from .superpixels import Superpixels, find_superpixels
from .validation import normalize_probabilities, validate_image

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Graph:
    """The graph of one image.

    `system` and `solve` have a row for each of the HW pixels in row-major order, then one for each
    of the M superpixels. Those that are not nodes (see `Settings.confidence_threshold`) keep
    their initial likelihoods.

    Attributes:
        probabilities: (C,H,W) the input, after the fusion of part maps.
        superpixels: The superpixel layers.
        factors: (F,C) the pose prior's likelihood factors.
        bone_likelihoods: (B,F) the geodesic likelihoods, in the order of `BONES`.
        superpixel_likelihoods: V~ (M,C).
        pixel_likelihoods: U~ (C,A) of the pixels that are nodes.
        edges: The nodes and the edge weights.
        settings: The parameters.
    """

    probabilities: np.ndarray
    superpixels: Superpixels
    factors: np.ndarray
    bone_likelihoods: np.ndarray
    superpixel_likelihoods: np.ndarray
    pixel_likelihoods: np.ndarray
    edges: Edges
    settings: Settings

    def _get_node_rows(self) -> np.ndarray:
        return np.append(self.edges.pixels, self.superpixels.labels.size + self.edges.superpixels)

    def _solve_nodes(self, tolerance: float) -> np.ndarray:
        system = build_system(self.edges, self.settings)
        initial = self.pixel_likelihoods.T, self.superpixel_likelihoods[self.edges.superpixels]
        return solve_system(system, *initial, self.settings, tolerance)

    def compute_initial_likelihoods(self) -> np.ndarray:
        """Return Z~ (HW+M,C) float32."""
        pixels = self.probabilities.reshape(len(self.probabilities), -1).T
        initial = np.concatenate([pixels, self.superpixel_likelihoods])
        initial[self.edges.pixels] = self.pixel_likelihoods.T
        return initial

    def system(self) -> tuple[csr_array, np.ndarray]:
        """Return equation 10's matrix I - (I - Gamma) Pi and right-hand side Gamma Z~ (HW+M,C)."""
        from scipy import sparse

        system, nodes = build_system(self.edges, self.settings), self._get_node_rows()
        rhs = self.compute_initial_likelihoods().astype(np.float64)
        node_counts = len(self.edges.pixels), len(self.edges.superpixels)
        rhs[nodes] *= np.repeat(system.gamma, node_counts)[:, None]
        rows, columns, values = system.list_entries()
        transition = sparse.csr_array((values, (nodes[rows], nodes[columns])), (len(rhs),) * 2)
        return sparse.eye_array(len(rhs), format="csr") - transition, rhs

    def solve(self, tolerance: float = 5e-3) -> np.ndarray:
        """Return Z (HW+M,C), with no entry further than `tolerance` from the exact solution."""
        solution = self.compute_initial_likelihoods()
        solution[self._get_node_rows()] = self._solve_nodes(tolerance)
        return solution

    def posterior(self, tolerance: float = 0.05, out: np.ndarray | None = None) -> np.ndarray:
        """Compute equation 15, the pixels' probabilities.

        Args:
            tolerance: As for `solve`. The bound is conservative, and the default changes almost
                no label.
            out: A contiguous array equal to `probabilities` to update; by default a copy.

        Returns:
            (C,H,W) float32.
        """
        out = self.probabilities.copy() if out is None else out
        solution = self._solve_nodes(tolerance)[: len(self.edges.pixels)]
        solution = solution.T.copy()
        np.maximum(solution, 0, out=solution)
        solution /= solution.sum(axis=0)
        for plane, values in zip(out.reshape(len(out), -1), solution, strict=True):
            plane[self.edges.pixels] = values
        return out


def _select_superpixels(means: np.ndarray, likelihoods: np.ndarray, threshold: float) -> np.ndarray:
    """Return (F,) bool: the superpixels not above `threshold`, and at least the most uncertain."""
    confidence = np.minimum(np.minimum(means, likelihoods).T.copy().max(axis=0), 1)
    is_selected = confidence <= threshold
    is_selected[confidence.argmin()] = True
    return is_selected


def build_graph(
    image: ArrayLike,
    probabilities: ArrayLike,
    poses: ArrayLike | None = None,
    *,
    part_maps: PartMaps | None = None,
    bones: Bones = "pascal",
    skeleton: str | Sequence[str] = "lsp",
    settings: Settings | None = None,
) -> Graph:
    """Build the graph that `refine` solves. The arguments are those of `refine`."""
    settings = Settings() if settings is None else settings
    if not isinstance(settings, Settings):
        raise InputError(f"settings must be a Settings or None; got {settings!r}.")
    image = validate_image(image)
    probabilities = normalize_probabilities(probabilities, image.shape[:2])
    poses = convert_to_lsp(poses, skeleton)
    needs_bones = len(poses) > 0 or part_maps is not None
    table = BoneTable.from_spec(bones if needs_bones else {}, len(probabilities))
    if part_maps is not None:
        fuse_in_place(probabilities, part_maps, table, settings.part_weight)

    lab = np.empty((3, *image.shape[:2]), np.uint8)
    cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2Lab), list(lab))
    superpixels = find_superpixels(lab, settings.superpixels, settings.compactness)
    means = superpixels.compute_means(probabilities)
    factors, bone_likelihoods = compute_pose_prior(superpixels, means, poses, table, settings)

    # Section 2.4: the initial likelihoods are the probabilities times the pose prior's factors.
    finest_likelihoods = means * factors
    finest_likelihoods /= finest_likelihoods.sum(axis=1, keepdims=True)
    is_selected = _select_superpixels(
        means, finest_likelihoods, settings.get_confidence_threshold()
    )
    edges = build_edges(lab, superpixels, is_selected)
    pixel_likelihoods = probabilities.reshape(len(probabilities), -1).take(edges.pixels, axis=1)
    pixel_likelihoods *= factors.T.take(superpixels.labels.take(edges.pixels), axis=1)
    pixel_likelihoods /= pixel_likelihoods.sum(axis=0)
    return Graph(
        probabilities=probabilities,
        superpixels=superpixels,
        factors=factors,
        bone_likelihoods=bone_likelihoods,
        superpixel_likelihoods=(superpixels.pooling @ finest_likelihoods).astype(np.float32),
        pixel_likelihoods=pixel_likelihoods,
        edges=edges,
        settings=settings,
    )


def refine(
    image: ArrayLike,
    probabilities: ArrayLike,
    poses: ArrayLike | None = None,
    *,
    part_maps: PartMaps | None = None,
    bones: Bones = "pascal",
    skeleton: str | Sequence[str] = "lsp",
    settings: Settings | None = None,
) -> np.ndarray:
    """Refine a segmentation with the image's edges and the people's poses.

    Args:
        image: RGB uint8 (H,W,3).
        probabilities: (C,H,W), summing to 1 over the classes.
        poses: (N,K,3) x, y and score of each joint. Without poses and part maps, the classes
            are arbitrary.
        part_maps: The pose model's part probabilities; `fuse_part_maps` is applied first.
        bones: The classes that each body part allows: "pascal" (7 classes, or 8 with skirts),
            "lip", "cihp", "atr", a mapping such as `{"head": [1], "upper_arm": [3]}`, or a
            `BoneTable`.
        skeleton: The K joints of `poses`: "lsp", "coco", "mpii", "aic", "crowdpose", or names.
        settings: The graph's parameters.

    Returns:
        Refined probabilities (C,H,W) float32.

    Raises:
        InputError: For NaN, logits, mismatched shapes, or `bones` of another class count.

    Example:
        The class boundary moves from column 15 to the image's edge at column 16.

        >>> image = np.zeros((32, 32, 3), np.uint8)
        >>> image[:, 16:] = 255
        >>> foreground = np.tile(np.interp(np.arange(32), (8, 21.5), (0, 1)), (32, 1))
        >>> probabilities = np.stack([1 - foreground, foreground])
        >>> probabilities.argmax(axis=0)[0, 13:18].tolist()
        [0, 0, 1, 1, 1]
        >>> refine(image, probabilities).argmax(axis=0)[0, 13:18].tolist()
        [0, 0, 0, 1, 1]
    """
    graph = build_graph(
        image,
        probabilities,
        poses,
        part_maps=part_maps,
        bones=bones,
        skeleton=skeleton,
        settings=settings,
    )
    return graph.posterior(out=graph.probabilities)
