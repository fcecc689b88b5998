"""Finds the images and masks of a dataset split under a data root."""

import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from mmbodyparse.errors import InputError

from .label_arrays import ARRAY_SUFFIXES
from .media import IMAGE_SUFFIXES, walk_directory
from .text import read_text, split_lines

SPLITS = ("train", "tune", "val", "test")

_SPLIT_ALIASES = {
    "train": ("train", "training", "Training"),
    "val": ("val", "valid", "validation", "Validation"),
    "test": ("test", "testing", "Testing"),
}
# (image directory, mask directory)
_PASCAL_LAYOUTS = (
    ("JPEGImages", "SegmentationPart"),
    ("JPEGImages", "pascal_person_part_gt"),  # as distributed with DeepLab
    ("JPEGImages", "Annotations_Part"),  # raw PASCAL-Part
)
_LAYOUTS = (
    ("images", "masks"),
    ("images", "labels"),
    ("photos", "masks"),
    ("img_dir", "ann_dir"),  # MMSeg's convention
    ("Images", "Category_ids"),  # CIHP
    *_PASCAL_LAYOUTS,
    ("JPEGImages", "SegmentationClassAug"),  # ATR
)
_PER_SPLIT_LAYOUTS = (
    ("{split}_images", "{split}_segmentations"),  # LIP
    ("{split}", "{split}"),  # NAME.jpg beside NAME_mask.png
)
_LIST_DIRECTORIES = ("", "list", "pascal_person_part_trainval_list")
_MASK_NAME_SUFFIX = "_mask"
_HOLDOUT_MODULUS = 10  # with no id lists and no split directories, 1 id in 10 is in `val`
_LISTED_SUFFIX = re.compile(f"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})(\\s.*)?$", re.IGNORECASE)


@dataclass
class Split:
    """The files of one dataset split.

    Attributes:
        pairs: (image path, mask path) by id. An id is the image's POSIX path relative to the
            image directory, without its suffix.
        errors: One message for each file that cannot be paired.
        unlabeled: The images that were left out because they have no mask.
    """

    pairs: dict[str, tuple[Path, Path]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    unlabeled: list[Path] = field(default_factory=list)


def list_files(directory: Path) -> list[Path]:
    """Return the files that `walk_directory` does not skip, in sorted order."""
    paths = []
    for path, skip_reason in walk_directory(directory):
        if isinstance(skip_reason, OSError):
            raise InputError(f"The directory {path} cannot be listed: {skip_reason.strerror}.")
        if skip_reason is None:
            paths.append(path)
    return paths


def _index_files(directory: Path, *suffix_groups: tuple[str, ...]) -> dict[str, list[Path]]:
    """Group by id the files that have a suffix of the first group that matches any file."""
    paths, prefix_length = list_files(directory), len(directory.parts)
    index = defaultdict(list)
    for suffixes in suffix_groups:
        for path in paths:
            if path.suffix.lower() in suffixes:
                index["/".join((*path.parts[prefix_length:-1], path.stem))].append(path)
        if index:
            break
    return dict(index)


def read_id_list(path: Path) -> list[str]:
    """Return the distinct ids in a text file that has one per line, with or without a suffix.

    A line may name an image and then its mask, as in DeepLab's lists.
    """
    lines = split_lines(read_text(path))
    ids = (_LISTED_SUFFIX.sub("", line.strip('"')).replace("\\", "/") for line in lines)
    return list(dict.fromkeys(filter(None, ids)))


def _find_id_list(root: Path, split: str) -> Path | None:
    paths = (
        root / directory / f"{alias}{suffix}"
        for alias in _SPLIT_ALIASES.get(split, (split,))
        for suffix in ("_id.txt", ".txt")
        for directory in _LIST_DIRECTORIES
    )
    return next((path for path in paths if path.is_file()), None)


def pair_files(
    image_directory: Path,
    mask_directory: Path,
    ids: list[str] | None = None,
    skip_unlabeled: bool = False,
) -> Split:
    """Match each image NAME with the mask NAME or NAME_mask.

    Args:
        image_directory: Searched recursively.
        mask_directory: Holds images, or else `.mat` or `.npy` files. It may be `image_directory`
            if the mask names end in `_mask`.
        ids: The ids to pair. Defaults to all.
        skip_unlabeled: Whether an image with no mask is left out instead of being an error.
    """
    images = _index_files(image_directory, IMAGE_SUFFIXES)
    mask_files = _index_files(mask_directory, IMAGE_SUFFIXES, ARRAY_SUFFIXES)
    if image_directory.samefile(mask_directory):
        mask_files = {key: images.pop(key) for key in mask_files if key.endswith(_MASK_NAME_SUFFIX)}
    masks: dict[str, list[Path]] = {}
    for key, paths in mask_files.items():
        image_id = key if key in images else key.removesuffix(_MASK_NAME_SUFFIX)
        masks.setdefault(image_id, []).extend(paths)

    split = Split()
    for listed_id in sorted(images.keys() | masks.keys()) if ids is None else ids:
        # A list may give paths from the data root, such as /JPEGImages/ID.
        key = listed_id
        if ids is not None and key not in images:
            key = listed_id.rpartition(f"{image_directory.name}/")[2]
            key = key if key in images else PurePosixPath(listed_id).name
        image_paths, mask_paths = images.get(key, []), masks.get(key, [])
        if not image_paths:
            name = mask_paths[0] if mask_paths else listed_id
            split.errors.append(f"{name}: missing pair: no image in {image_directory}.")
        elif not mask_paths and skip_unlabeled:
            split.unlabeled.append(image_paths[0])
        elif not mask_paths:
            split.errors.append(
                f"{image_paths[0]}: missing pair: no mask in {mask_directory}. "
                "--skip-unlabeled leaves such images out."
            )
        elif len(image_paths) == len(mask_paths) == 1:
            split.pairs[key] = image_paths[0], mask_paths[0]
        else:
            duplicates = image_paths if len(image_paths) > 1 else mask_paths
            split.errors.append(f"{' and '.join(map(str, duplicates))}: several files with one id.")
    return split


def _find_split_directories(
    root: Path, split: str, layouts: tuple[tuple[str, str], ...]
) -> tuple[Path, Path] | None:
    """Find the image and mask directories that hold only `split`."""
    aliases = _SPLIT_ALIASES.get(split, (split,))
    candidates = [
        pair
        for images, masks in layouts
        for alias in aliases
        for pair in (
            (root / images / alias, root / masks / alias),
            (root / alias / images, root / alias / masks),
        )
    ]
    if layouts is _LAYOUTS:
        candidates += [
            (root / images.format(split=alias), root / masks.format(split=alias))
            for images, masks in _PER_SPLIT_LAYOUTS
            for alias in aliases
        ]
    for images, masks in candidates:
        if not (images.is_dir() and masks.is_dir()):
            continue
        if images != masks or next(masks.rglob(f"*{_MASK_NAME_SUFFIX}.*"), None):
            return images, masks
    return None


def find_split(
    root: str | Path,
    split: str,
    id_list: str | Path | None = None,
    *,
    image_directory: str | Path | None = None,
    mask_directory: str | Path | None = None,
    skip_unlabeled: bool = False,
) -> Split | None:
    """Find the files of a split by its directories, its id list, or else a holdout.

    Args:
        root: The data root.
        split: Usually one of `SPLITS`.
        id_list: An id list to use instead of the split's own.
        image_directory: Relative to `root`, for a layout that `describe_layouts` does not list.
        mask_directory: Likewise; required with `image_directory`.
        skip_unlabeled: As for `pair_files`.

    Returns:
        The split, or None if the dataset has no such split.
    """
    root = Path(root)
    if not root.is_dir():
        raise InputError(f"The data root {root} does not exist. Set it with --data-root.")
    if (image_directory is None) != (mask_directory is None):
        raise InputError("Set both image_directory (--images) and mask_directory (--masks).")
    layouts = (
        _LAYOUTS if image_directory is None else ((str(image_directory), str(mask_directory)),)
    )
    list_path = Path(id_list) if id_list else _find_id_list(root, split)
    ids = None if list_path is None else read_id_list(list_path)
    if directories := _find_split_directories(root, split, layouts):
        return pair_files(*directories, ids, skip_unlabeled)

    layout = next((pair for pair in layouts if all((root / name).is_dir() for name in pair)), None)
    if layout is None:
        return None
    images, masks = root / layout[0], root / layout[1]
    if ids is not None:
        return pair_files(images, masks, ids, skip_unlabeled)
    if split not in ("train", "val") or any(
        _find_id_list(root, name) or _find_split_directories(root, name, layouts) for name in SPLITS
    ):
        return None
    if layouts is _LAYOUTS and layout in _PASCAL_LAYOUTS:
        raise InputError(f"{root}: Pascal-Person-Part needs its id lists, such as {split}_id.txt.")
    return _select_holdout(pair_files(images, masks, None, skip_unlabeled), split)


def _select_holdout(dataset: Split, split: str) -> Split:
    """Select `train` or `val` by a hash of the id, so that adding files moves no others."""
    val_ids = {
        key
        for key in dataset.pairs
        if zlib.crc32(key.encode(errors="replace")) % _HOLDOUT_MODULUS == 0
    } or set(list(dataset.pairs)[:1])
    is_val = split == "val"
    pairs = {key: pair for key, pair in dataset.pairs.items() if (key in val_ids) == is_val}
    return replace(dataset, pairs=pairs)


def describe_layouts() -> str:
    """Return a sentence that lists the known layouts, for error messages."""
    names = "; ".join(" + ".join(layout) for layout in (*_LAYOUTS, _PER_SPLIT_LAYOUTS[0]))
    return (
        f"Known image and mask directories: {names.replace('{split}', 'SPLIT')}. "
        "Name others with --images and --masks (image_directory and mask_directory in a config)."
    )
