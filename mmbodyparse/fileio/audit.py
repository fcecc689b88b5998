"""Reads a whole dataset, and reports its class statistics and invalid files."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmbodyparse.errors import InputError

from .images import read_image
from .layouts import SPLITS, Split, describe_layouts, find_split
from .masks import read_paired_mask

_CLASS_LIST_BY_DIRECTORY = {
    "train_segmentations": "lip",
    "Training": "cihp",
    "SegmentationClassAug": "atr",
}


@dataclass
class AuditReport:
    """The result of `audit_splits`.

    Attributes:
        valid_pairs: The valid (image path, mask path) pairs of each split.
        pixel_counts: The number of pixels of each class (C,) in each split.
        errors: One message for each invalid file.
    """

    valid_pairs: dict[str, list[tuple[Path, Path]]] = field(default_factory=dict)
    pixel_counts: dict[str, np.ndarray] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


def infer_class_list(root: Path) -> str:
    """Return the `CLASS_LISTS` key of the public dataset with this layout, or else "pascal"."""
    matches = (name for key, name in _CLASS_LIST_BY_DIRECTORY.items() if (root / key).is_dir())
    return next(matches, "pascal")


def find_all_splits(root: Path, **options: Any) -> dict[str, Split]:
    """Return each of `SPLITS` that exists. `options` are passed to `find_split`."""
    splits = {name: split for name in SPLITS if (split := find_split(root, name, **options))}
    if not splits:
        raise InputError(f"{root}: no dataset found. {describe_layouts()}")
    return splits


def _inspect_pair(pair: tuple[Path, Path], num_classes: int) -> tuple[bytes, np.ndarray] | str:
    """Return a digest of the image's pixels and the mask's class counts, or an error message."""
    try:
        labels = read_paired_mask(*pair, num_classes)
        digest = hashlib.sha256(read_image(pair[0]).data).digest()
    except InputError as error:
        return str(error)
    return digest, np.bincount(labels.ravel(), minlength=num_classes)[:num_classes]


def audit_splits(splits: dict[str, Split], num_classes: int) -> AuditReport:
    """Decode every image and mask, and look for images that are in several splits."""
    report = AuditReport()
    first_occurrences: dict[bytes, tuple[str, Path]] = {}
    for name, split in splits.items():
        report.errors += split.errors
        if not split.pairs:
            report.errors.append(f"The split {name!r} has no images.")
        report.valid_pairs[name] = []
        report.pixel_counts[name] = np.zeros(num_classes, np.int64)
        pairs = list(split.pairs.values())
        with ThreadPoolExecutor(4) as pool:
            results = pool.map(
                partial(_inspect_pair, num_classes=num_classes), pairs, buffersize=16
            )
            progress = tqdm(pairs, desc=name, leave=False, disable=None)
            for pair, result in zip(progress, results, strict=True):
                if isinstance(result, str):
                    report.errors.append(result)
                    continue
                digest, pixel_counts = result
                report.valid_pairs[name].append(pair)
                report.pixel_counts[name] += pixel_counts
                other_split, other_path = first_occurrences.setdefault(digest, (name, pair[0]))
                if other_split != name:
                    report.errors.append(
                        f"{pair[0]}: overlap between splits: it is in {name}, and the identical "
                        f"{other_path} is in {other_split}."
                    )
    report.errors = list(dict.fromkeys(report.errors))  # holdout splits share their errors
    return report
