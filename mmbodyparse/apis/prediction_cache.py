"""Caches the networks' outputs on disk, so that refinements can be compared without rerunning."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from mmbodyparse import __version__
from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import read_image
from mmbodyparse.fileio.layouts import find_split
from mmbodyparse.fileio.masks import read_paired_mask
from mmbodyparse.fileio.writer import atomic_path
from mmbodyparse.graph import BoneTable, PartMaps, refine
from mmbodyparse.inference.interfaces import Parser, PoseModel
from mmbodyparse.inference.people import People
from mmbodyparse.inference.pipeline import (
    compute_working_area,
    estimate_poses,
    find_people,
    reduce_image,
    segment_images,
)


class CachedPrediction(NamedTuple):
    """The graph's inputs for one labeled image.

    Attributes:
        image: RGB uint8 (h,w,3), at the pipeline's working size.
        labels: (H,W) the ground truth, at the original size.
        probabilities: (C,h,w) from the parser.
        poses: (N,14,3).
        part_maps: From the pose model, if it has that output.
    """

    image: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    poses: np.ndarray
    part_maps: PartMaps | None = None

    def refine_labels(self, **options: Any) -> np.ndarray:
        """Call `refine` with the poses, the part maps and further keyword `options`."""
        return refine(
            self.image, self.probabilities, self.poses, part_maps=self.part_maps, **options
        )

    def write_file(self, path: Path) -> None:
        """Write an `.npz` file, with the probabilities in float16."""
        arrays = self._replace(probabilities=self.probabilities.astype(np.float16))._asdict()
        if (part_maps := arrays.pop("part_maps")) is not None:
            arrays.update(boxes=part_maps.boxes, parts=part_maps.probabilities.astype(np.float16))
        with atomic_path(path) as temporary_path:
            np.savez(temporary_path, **arrays)

    @classmethod
    def from_file(cls, path: Path) -> CachedPrediction:
        """Read a file from `write_file`."""
        with np.load(path) as file:
            image, labels, probabilities, poses = (file[name] for name in cls._fields[:4])
            part_maps = None
            if "parts" in file:
                part_maps = PartMaps(file["boxes"], file["parts"].astype(np.float32))
        return cls(image, labels, probabilities.astype(np.float32), poses, part_maps)


def read_split(
    data_root: str | Path, split: str, class_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Return an iterator over the RGB images and masks of a split, such as "tune"."""
    files = find_split(data_root, split)
    if files is None or files.errors or not files.pairs:
        cause = files.errors[0] if files and files.errors else "it has no images"
        raise InputError(f"Cannot read the split {split!r} of {data_root}: {cause}")
    return (
        (read_image(image_path), read_paired_mask(image_path, mask_path, class_count))
        for image_path, mask_path in files.pairs.values()
    )


def _hash_arrays(prefix: str, *arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256(prefix.encode())
    for array in arrays:
        digest.update(b"" if array is None else repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()


def _compute_fingerprint(parser: Parser, pose_model: PoseModel | None, image: np.ndarray) -> str:
    """Identify the models by their outputs, which reflect weights, preprocessing and runtime."""
    outputs = [*segment_images(parser, [image])[0]]
    if pose_model is not None:
        outputs += estimate_poses(pose_model, [image], np.array([[0, 0, *image.shape[1::-1]]]))
    return _hash_arrays(f"{__version__} {list(parser.classes)}", *outputs)


def cache_predictions(
    parser: Parser,
    pose_model: PoseModel | None,
    samples: Iterable[tuple[np.ndarray, np.ndarray]],
    cache_directory: Path,
) -> list[Path]:
    """Run the networks on each sample that is not cached yet.

    Args:
        parser: The segmentation model.
        pose_model: The pose model, or None for no poses.
        samples: RGB uint8 images (H,W,3) and their labels (H,W).
        cache_directory: Receives files named by a hash of the models and the sample.

    Returns:
        One file for each sample, for `CachedPrediction.from_file`.
    """
    bones, fingerprint, paths = BoneTable.from_names(parser.classes), "", []
    working_area = compute_working_area(parser)
    for original, labels in tqdm(samples, desc="Running the networks", disable=None):
        image = reduce_image(original, working_area)
        fingerprint = fingerprint or _compute_fingerprint(parser, pose_model, image)
        paths.append(cache_directory / f"{_hash_arrays(fingerprint, image, labels)}.npz")
        if paths[-1].exists():
            continue
        segmentations, people = segment_images(parser, [image]), People.create_empty()
        if pose_model is not None:
            (people,) = find_people(pose_model, [image], segmentations, bones, originals=[original])
        outputs = segmentations[0].probabilities, people.poses, people.part_maps
        CachedPrediction(image, labels, *outputs).write_file(paths[-1])
    return paths
