"""Spelling and left/right handling of class names and joint names."""

import re
from collections.abc import Sequence
from functools import lru_cache

SIDES = ("left", "right")
_SIDE_WORDS = {"left": "left", "l": "left", "right": "right", "r": "right"}
_OPPOSITE_WORDS = {"left": "right", "right": "left", "l": "r", "r": "l"}


def normalize_name(name: str) -> str:
    """Convert a name to snake case: "Left-arm", "left arm" and "leftArm" give "left_arm"."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip())
    return re.sub(r"[\s_-]+", "_", separated).lower()


@lru_cache(maxsize=1024)
def split_side(name: str) -> tuple[str | None, str]:
    """Separate the side from a name.

    Args:
        name: A class or joint name, such as "left_arm", "Arm R" or "neck".

    Returns:
        "left", "right" or None, and the normalized name without its side.
    """
    words = normalize_name(name).split("_")
    side = next((_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS), None)
    return side, "_".join(word for word in words if word not in _SIDE_WORDS)


def mirror_name(name: str) -> str:
    """Return the normalized name with left and right exchanged; "neck" stays "neck"."""
    return "_".join(_OPPOSITE_WORDS.get(word, word) for word in normalize_name(name).split("_"))


def expand_sides(*names: str) -> tuple[str, ...]:
    """Return "left_NAME" and "right_NAME" for each name, in that order."""
    return tuple(f"{side}_{name}" for name in names for side in SIDES)


def find_flip_indices(names: Sequence[str]) -> list[int]:
    """Find the permutation that a horizontal flip applies to classes or joints.

    Args:
        names: Class or joint names in id order.

    Returns:
        For each name, the index of its counterpart on the other side, or its own index if
        `names` has no counterpart.
    """
    normalized = [normalize_name(name) for name in names]
    indices = list(range(len(names)))
    for index, name in enumerate(normalized):
        mirrored = mirror_name(name)
        if mirrored in normalized and normalized.index(name) == index:
            indices[index] = normalized.index(mirrored)
    return indices
