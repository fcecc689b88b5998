"""Class sets, their palette, their left/right pairs, and mappings between class sets."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmbodyparse.errors import InputError

from .names import find_flip_indices, normalize_name, split_side

PASCAL = ("background", "head", "torso", "upper_arm", "lower_arm", "upper_leg", "lower_leg")
# The classes of the pretrained parsers.
BODY_PARTS = (*PASCAL, "skirt")
LIP = (
    "background", "hat", "hair", "glove", "sunglasses", "upper_clothes", "dress", "coat", "socks",
    "pants", "jumpsuit", "scarf", "skirt", "face", "left_arm", "right_arm", "left_leg",
    "right_leg", "left_shoe", "right_shoe",
)  # fmt: skip
CIHP = (*LIP[:10], "torso_skin", *LIP[11:])
ATR = (
    "background", "hat", "hair", "sunglasses", "upper_clothes", "skirt", "pants", "dress", "belt",
    "left_shoe", "right_shoe", "face", "left_leg", "right_leg", "left_arm", "right_arm", "bag",
    "scarf",
)  # fmt: skip
CLASS_LISTS = {"pascal": PASCAL, "lip": LIP, "cihp": CIHP, "atr": ATR}

IGNORE_INDEX = 255

_COLORS = [
    [0, 0, 0], [230, 60, 60], [60, 130, 240], [250, 200, 40], [60, 200, 110], [190, 90, 230],
    [40, 210, 220], [250, 140, 40], [250, 150, 200], [150, 100, 50], [170, 230, 80],
]  # fmt: skip


def make_palette(count: int) -> list[list[int]]:
    """Return `count` distinct RGB colors, starting with black for the background."""
    generated = [
        [(index * step) % 256 for step in (67, 151, 211)] for index in range(len(_COLORS), count)
    ]
    return [list(color) for color in _COLORS[:count]] + generated


def find_flip_pairs(classes: Sequence[str]) -> list[tuple[int, int]]:
    """Return the (left, right) ids of the classes whose names differ only in their side."""
    return [
        (index, counterpart)
        for index, counterpart in enumerate(find_flip_indices(classes))
        if index != counterpart and split_side(classes[index])[0] == "left"
    ]


class ClassMapping:
    """Merges or renames classes in label maps and probabilities.

    A class that `class_map` omits keeps its name and its relative order. A new target name takes
    the position of the first class that maps to it. Entries apply simultaneously, not in a chain.

    Args:
        classes: The source class names in id order.
        class_map: Source name to target name. None gives the identity mapping.

    Attributes:
        source_classes: The C class names before the mapping.
        classes: The D class names after the mapping.
        lookup_table: (256,) uint8 target id of each source id; `IGNORE_INDEX` from id C on.

    Raises:
        InputError: If a key of `class_map` is not in `classes`.

    Example:
        >>> mapping = ClassMapping(BODY_PARTS, {"skirt": "background"})
        >>> mapping.classes == PASCAL
        True
        >>> mapping.map_labels([0, 2, 7, 255]).tolist()
        [0, 2, 0, 255]
    """

    def __init__(self, classes: Sequence[str], class_map: Mapping[str, str] | None = None) -> None:
        if len(classes) > IGNORE_INDEX:
            raise InputError(f"At most {IGNORE_INDEX} classes are supported; got {len(classes)}.")
        spellings = {normalize_name(name): name for name in classes}
        source_names = set(spellings)
        targets: dict[str, str] = {}
        for source, target in (class_map or {}).items():
            if not isinstance(source, str) or not isinstance(target, str):
                raise InputError(f"class_map must map names to names; got {source!r}: {target!r}.")
            if normalize_name(source) not in source_names:
                raise InputError(
                    f"class_map names the unknown class {source!r}; the classes are {[*classes]}."
                )
            targets[normalize_name(source)] = spellings.setdefault(normalize_name(target), target)
        mapped = [targets.get(normalize_name(name), name) for name in classes]
        retained = {old for old, new in zip(classes, mapped, strict=True) if old == new}
        names: list[str] = []
        positions: dict[int, int] = {}
        for index, (old, new) in enumerate(zip(classes, mapped, strict=True)):
            if old == new or (new not in retained and new not in names):
                positions[index] = len(names)
                names.append(new)
        self.source_classes, self.classes = tuple(classes), tuple(names)
        self.lookup_table = np.full(IGNORE_INDEX + 1, IGNORE_INDEX, np.uint8)
        self.lookup_table[: len(mapped)] = [
            positions.get(index, names.index(name)) for index, name in enumerate(mapped)
        ]

    def map_labels(self, labels: ArrayLike) -> np.ndarray:
        """Convert source ids (0 to 255, any shape) to uint8 target ids of the same shape."""
        return self.lookup_table[np.asarray(labels)]

    def map_probabilities(self, probabilities: ArrayLike, axis: int = 0) -> np.ndarray:
        """Sum the probabilities of the source classes of each target class.

        Args:
            probabilities: An array with C entries along `axis`, such as (C,H,W).
            axis: The class axis.

        Returns:
            An array of the same dtype with D entries along `axis`.
        """
        source = np.moveaxis(np.asarray(probabilities), axis, 0)
        if len(source) != len(self.source_classes):
            raise InputError(
                f"probabilities must have {len(self.source_classes)} classes along axis {axis}; "
                f"got {len(source)}."
            )
        merged = np.zeros((len(self.classes), *source.shape[1:]), source.dtype)
        for index, values in enumerate(source):
            merged[self.lookup_table[index]] += values
        return np.moveaxis(merged, 0, axis)
