"""The joint hierarchy: the tree along which HCRN refines heatmaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mmbodyparse.structures.skeletons import SKELETONS


def _link_limbs(root: str, **other_parents: str) -> dict[str, str | None]:
    """Return the parents of the twelve limb joints under `root`, and `other_parents`."""
    parents: dict[str, str | None] = {root: None, **other_parents}
    for side in ("left", "right"):
        for limb in (("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")):
            proximal, middle, distal = (f"{side}_{joint}" for joint in limb)
            parents.update({proximal: root, middle: proximal, distal: middle})
    return parents


_PARENTS = dict(
    lsp=_link_limbs("neck", head_top="neck"),
    mpii=_link_limbs("upper_neck", head_top="upper_neck", thorax="upper_neck", pelvis="upper_neck"),
    aic=_link_limbs("neck", head_top="neck"),
    crowdpose=_link_limbs("neck", top_head="neck"),
    # COCO has no neck. The nose is its only joint on the body's axis, so flips preserve the tree.
    coco=_link_limbs(
        "nose", left_eye="nose", right_eye="nose", left_ear="left_eye", right_ear="right_eye"
    ),
)
# Each preset's joint names in channel order, and the parent of each joint.
PRESETS = {name: (SKELETONS[name], parents) for name, parents in _PARENTS.items()}


def _get_preset(name: str) -> tuple[Sequence[str], dict[str, str | None]]:
    if name not in PRESETS:
        raise ValueError(f"Unknown skeleton {name!r}; the presets are {list(PRESETS)}.")
    return PRESETS[name]


@dataclass(frozen=True)
class Hierarchy:
    """A tree over joints, by channel index.

    Attributes:
        joints: Names, in channel order.
        parents: Each joint's parent; -1 for the root.
        layers: The joints at each depth, the root first.
    """

    joints: tuple[str, ...]
    parents: tuple[int, ...]
    layers: tuple[tuple[int, ...], ...]

    @classmethod
    def from_config(cls, config: str | Mapping[str, Any]) -> Hierarchy:
        """Build a hierarchy from a config value.

        Args:
            config: A preset's name, or a dict with the arguments of `from_parents`, in which
                `joints` may be a preset's name.
        """
        if isinstance(config, str):
            return cls.from_parents(*_get_preset(config))
        if set(config) != {"joints", "parents"}:
            raise ValueError(f"A hierarchy needs the keys joints and parents; got {list(config)}.")
        joints = config["joints"]
        names = _get_preset(joints)[0] if isinstance(joints, str) else joints
        return cls.from_parents(names, config["parents"])

    @classmethod
    def from_parents(cls, joints: Sequence[str], parents: Mapping[str, str | None]) -> Hierarchy:
        """Build a hierarchy from names.

        Args:
            joints: The joint names, in channel order.
            parents: The parent's name for each joint; None for the root.

        Raises:
            ValueError: A name is duplicated or unknown, or `parents` is not a tree.
        """
        if len(set(joints)) != len(joints):
            raise ValueError(f"The hierarchy has a duplicate joint: {list(joints)}.")
        unknown = {*parents, *parents.values()} - {*joints, None}
        if unknown:
            raise ValueError(f"Unknown joints {sorted(map(str, unknown))}; known: {list(joints)}.")
        orphans = [joint for joint in joints if joint not in parents]
        roots = [joint for joint, parent in parents.items() if parent is None]
        if orphans or len(roots) > 1:
            raise ValueError(
                f"Orphan joints {orphans or roots}: each joint needs a parent, except for a "
                "single root, whose parent is None."
            )
        indices = {joint: channel for channel, joint in enumerate(joints)}
        parent_indices = tuple(indices.get(parents[joint] or "", -1) for joint in joints)
        layers: list[tuple[int, ...]] = [(-1,)]
        while layer := tuple(i for i, parent in enumerate(parent_indices) if parent in layers[-1]):
            layers.append(layer)
        reached = {joint for layer in layers for joint in layer}
        cycle = [joint for joint in joints if indices[joint] not in reached]
        if cycle:
            raise ValueError(f"The hierarchy has a cycle: {cycle} are not connected to the root.")
        return cls(tuple(joints), parent_indices, tuple(layers[1:]))
