"""Reads poses from COCO-style keypoint files."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.structures.names import normalize_name
from mmbodyparse.structures.skeletons import COCO_JOINTS, LSP_JOINTS, MPII_JOINTS, convert_to_lsp

from .masks import read_upright_size
from .media import IMAGE_SUFFIXES

Skeleton = str | Sequence[str]

_SUPPORTED_FORMAT_VERSIONS = (1, 2)
_SKELETON_BY_JOINT_COUNT = {len(COCO_JOINTS): "coco", len(MPII_JOINTS): "mpii"}
_PERSON_NAMES = {"person", "people", "human", "pedestrian"}
_BOOLEANS = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_MAX_NORMALIZED_COORDINATE = 1.5
_MAX_COORDINATE = 1e7
# The stems that stand for a numeric image id: 000000000785, or VOC's 2008_000007.
_NUMERIC_STEM = re.compile(r"[0-9]{1,30}|[0-9]{4}_[0-9]{6}")


@dataclass(eq=False)
class _ImageRecord:
    """One image of the file. `parts` is its path without the suffix, innermost component first."""

    parts: tuple[str, ...] = ()
    suffix: str = ""
    size: tuple[int, int] | None = None
    poses: list[np.ndarray] = field(default_factory=list)


def _split_path(path: object) -> tuple[tuple[str, ...], str]:
    """Return the `parts` and the `suffix` of an `_ImageRecord`."""
    posix_path = PurePosixPath(unicodedata.normalize("NFC", str(path)).replace("\\", "/"))
    suffix = posix_path.suffix.lower() if posix_path.suffix.lower() in IMAGE_SUFFIXES else ""
    directories = [part for part in posix_path.parent.parts if part not in ("/", "..")]
    return (posix_path.stem if suffix else posix_path.name, *reversed(directories)), suffix


def _format_id(value: Any) -> str:
    """Return one spelling for the ids 7, 7.0 and "7"."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(f"the id {value!r} is not a number or a string")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _find_person_categories(categories: list[dict]) -> list[dict]:
    def is_person(category: dict) -> bool:
        names = (category.get("name"), category.get("supercategory"))
        return any(str(name).strip().lower() in _PERSON_NAMES for name in names)

    if people := list(filter(is_person, categories)):
        return people
    candidates = [category for category in categories if category.get("keypoints")] or categories
    if len(candidates) > 1:
        names = [category.get("name") for category in candidates]
        raise ValueError(f"none of the categories {names} is named 'person'")
    return candidates


def _is_crowd(annotation: dict) -> bool:
    value = str(annotation.get("iscrowd") or 0).strip().lower()
    if value not in _BOOLEANS:
        raise ValueError(f"iscrowd must be 0 or 1, not {value!r}")
    return _BOOLEANS[value]


def _parse_joints(annotation: dict, has_joint_scores: bool) -> np.ndarray:
    """Return x, y and a score in [0, 1] for each joint, with the shape (K, 3)."""
    joints = np.array(annotation["keypoints"], float)
    if joints.shape[1:] not in ((), (3,)) or joints.size % 3:
        raise ValueError(f"keypoints must be x, y, score triples; got the shape {joints.shape}")
    joints = joints.reshape(-1, 3)
    if "keypoint_scores" in annotation:
        joints[:, 2] = np.reshape(np.array(annotation["keypoint_scores"], float), len(joints))
    elif not has_joint_scores and annotation.get("score") is not None:
        # In COCO's result format the third value is only a flag, and `score` the confidence.
        joints[:, 2] = np.minimum(joints[:, 2], float(annotation["score"]))
    joints[~np.isfinite(joints).all(axis=1)] = 0
    joints[:, 2] = joints[:, 2].clip(0, 1)
    if np.abs(joints).max() > _MAX_COORDINATE:
        raise ValueError(f"a coordinate exceeds {_MAX_COORDINATE:,.0f} pixels")
    return joints


def _infer_skeleton(joint_count: int) -> str:
    if joint_count not in _SKELETON_BY_JOINT_COUNT:
        raise ValueError(
            f"{joint_count} unnamed joints could be in several orders; name them in "
            "`categories`, or set `skeleton`, for example to 'lsp'"
        )
    return _SKELETON_BY_JOINT_COUNT[joint_count]


class PoseFile:
    """The people of a COCO-style annotation file, a list of results, or a file from `predict`.

    An image matches a `file_name` if, ignoring the file suffix, one path ends with the other.
    Results with only a numeric `image_id` match the image whose stem is that number. Crowds and
    categories other than people are skipped, and a person's `score` caps their joint scores.

    Args:
        path: The JSON file.
        skeleton: The joint order, as for `convert_to_lsp`. Defaults to the names in `categories`,
            or else to COCO for 17 joints and MPII for 16.

    Raises:
        InputError: The file is invalid or ambiguous.
    """

    def __init__(self, path: str | Path, skeleton: Skeleton | None = None) -> None:
        self.path = path
        self._records_by_stem: dict[str, dict[tuple, _ImageRecord]] = defaultdict(dict)
        self._records_by_number: dict[int, _ImageRecord] = defaultdict(_ImageRecord)
        try:
            self._parse_document(json.loads(Path(path).read_bytes()), skeleton)
        except KeyError as error:
            raise InputError(f"{path}: not a COCO-style keypoint file: no {error}.") from error
        except (
            OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError,
        ) as error:  # fmt: skip
            reason = str(error).rstrip(".")
            raise InputError(f"{path}: cannot read the keypoints: {reason}.") from error

    def _add_image(self, file_name: Any) -> _ImageRecord:
        parts, suffix = _split_path(_format_id(file_name))
        records = self._records_by_stem[parts[0]]
        return records.setdefault((parts, suffix), _ImageRecord(parts, suffix))

    def _parse_images(self, images: list[dict]) -> dict[str, _ImageRecord]:
        records_by_id: dict[str, _ImageRecord] = {}
        for image in images:
            record = self._add_image(image["file_name"])
            if records_by_id.setdefault(_format_id(image["id"]), record) is not record:
                raise ValueError(f"several images have the id {image['id']!r}")
            if image.get("width") and image.get("height"):
                record.size = int(image["width"]), int(image["height"])
        return records_by_id

    def _resolve_image(self, annotation: dict, records: dict[str, _ImageRecord]) -> _ImageRecord:
        if annotation.get("file_name") and not (records and "image_id" in annotation):
            return self._add_image(annotation["file_name"])
        image_id = _format_id(annotation["image_id"])
        if image_id in records:
            return records[image_id]
        if records:
            raise ValueError(f"the image_id {image_id} is not in `images`")
        if image_id.isdecimal():
            return self._records_by_number[int(image_id)]
        return self._add_image(image_id)

    def _parse_document(self, document: Any, skeleton: Skeleton | None) -> None:
        document = document if isinstance(document, dict) else {"annotations": document}
        version = document.get("format_version")
        if version not in (None, *_SUPPORTED_FORMAT_VERSIONS):
            raise ValueError(f"format_version {version!r} needs a newer mmbodyparse")
        records = self._parse_images(document.get("images") or [])
        annotations = [entry for entry in document["annotations"] if entry.get("keypoints")]
        categories = document.get("categories") or []
        listed_ids = {_format_id(category.get("id", 1)) for category in categories}
        joint_names = {
            _format_id(category.get("id", 1)): list(
                map(normalize_name, category.get("keypoints") or ())
            )
            for category in _find_person_categories(categories)
        }
        default_id = next(iter(joint_names), "1")
        category_ids = [_format_id(entry.get("category_id", default_id)) for entry in annotations]
        if (unlisted_ids := set(category_ids) - listed_ids) and len(set(category_ids)) > 1:
            raise ValueError(f"the category ids {sorted(unlisted_ids)} are not in `categories`")

        max_coordinate = 0.0
        for annotation, category_id in zip(annotations, category_ids, strict=True):
            if _is_crowd(annotation) or category_id in listed_ids - joint_names.keys():
                continue
            joints = _parse_joints(annotation, has_joint_scores=version is not None)
            names = joint_names.get(category_id, joint_names.get(default_id))
            pose = convert_to_lsp(joints[None], skeleton or names or _infer_skeleton(len(joints)))
            self._resolve_image(annotation, records).poses.append(pose[0])
            max_coordinate = max(max_coordinate, joints[:, :2].max())
        if not (self._records_by_stem or self._records_by_number):
            raise ValueError("it lists no image and no person")
        if version is None and 0 < max_coordinate <= _MAX_NORMALIZED_COORDINATE:
            raise ValueError("its coordinates look like fractions of the image size; use pixels")

    def _find_record(self, image_path: str | PathLike) -> _ImageRecord | None:
        parts, suffix = _split_path(image_path)
        records_by_rank = defaultdict(list)
        for record in self._records_by_stem.get(parts[0], {}).values():
            length = min(len(parts), len(record.parts))
            if parts[:length] == record.parts[:length]:
                rank = length, length == len(record.parts), suffix == record.suffix
                records_by_rank[rank].append(record)
        if not records_by_rank:
            is_numeric = _NUMERIC_STEM.fullmatch(parts[0])
            return self._records_by_number.get(int(parts[0])) if is_numeric else None
        record, *other_records = records_by_rank[max(records_by_rank)]
        if other_records:
            raise InputError(f"{self.path}: several of its images could be {image_path}.")
        return record

    def __contains__(self, image_path: str | PathLike) -> bool:
        return self._find_record(image_path) is not None

    def __getitem__(self, image_path: str | PathLike) -> np.ndarray:
        """Return the image's poses (N, 14, 3) in LSP order; N is 0 if it is not listed."""
        record = self._find_record(image_path)
        return np.array(record.poses if record else [], np.float32).reshape(-1, len(LSP_JOINTS), 3)

    def validate_images(self, image_paths: Iterable[str | PathLike]) -> None:
        """Verify that this file describes a dataset's images.

        Raises:
            InputError: No image matches, one entry matches two images, or an entry's width and
                height differ from its image's.
        """
        paths_by_record: dict[_ImageRecord, str] = {}
        for image_path in map(str, image_paths):
            if (record := self._find_record(image_path)) is None:
                continue
            if (other_path := paths_by_record.setdefault(record, image_path)) != image_path:
                raise InputError(
                    f"{self.path}: one entry matches both {other_path} and {image_path}; "
                    "include the directory in its file_name."
                )
            if record.size and record.size != (size := read_upright_size(image_path)[0]):
                raise InputError(
                    f"{self.path}: the keypoints are for an image of size {record.size}, "
                    f"but {image_path} has the size {size}."
                )
        if not paths_by_record:
            raise InputError(
                f"{self.path} names none of the dataset's images. Each file_name must be the end "
                "of an image's path, including any directories."
            )
