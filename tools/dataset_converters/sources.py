"""Reads the public datasets of the pretrained models into one record per training image."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from mmbodyparse.structures.skeletons import COCO_JOINTS, FACE_JOINTS, LIMB_JOINTS, LSP_JOINTS

SKIRTS_PATH = Path(__file__).parent / "pascal_person_part" / "skirts_train.json"
CCP_TRAIN_COUNT = LSP_TRAIN_COUNT = 800


@dataclass
class Person:
    """What a dataset says about one person.

    Attributes:
        joints: (14,3) x, y and COCO's visibility flag, in LSP order.
        absent_joints: Indices of the unlabeled joints that are known to be out of view.
        face: (n,2) the labeled points of nose, eyes and ears.
        box: x, y, width, height, if labeled.
        outline: COCO polygons, if labeled.
    """

    joints: np.ndarray
    absent_joints: list[int] = field(default_factory=list)
    face: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    box: list[float] | None = None
    outline: list[list[float]] = field(default_factory=list)


@dataclass
class Record:
    """One image, with its part mask or its clothing mask if the dataset has one."""

    image_path: Path
    people: list[Person] = field(default_factory=list)
    mask_path: Path | None = None
    skirt_rle: dict | None = None
    clothing_path: Path | None = None


def convert_coco_person(annotation: dict) -> Person:
    """Convert a COCO annotation. Unlabeled limb joints are absent; neck and head top unknown."""
    keypoints = annotation.get("keypoints") or np.zeros(3 * len(COCO_JOINTS))
    by_name = dict(zip(COCO_JOINTS, np.reshape(keypoints, (-1, 3)).astype(float), strict=True))
    joints = np.array([by_name.get(name, np.zeros(3)) for name in LSP_JOINTS])
    face = np.array([by_name[name] for name in FACE_JOINTS])
    return Person(
        joints=joints,
        absent_joints=[LSP_JOINTS.index(name) for name in LIMB_JOINTS if by_name[name][2] == 0],
        face=face[face[:, 2] > 0, :2],
        box=annotation["bbox"],
        outline=annotation.get("segmentation") or [],
    )


def read_coco_people(path: Path, image_directory: Path) -> list[Record]:
    document, people = json.loads(path.read_bytes()), defaultdict(list)
    for annotation in document["annotations"]:
        people[annotation["image_id"]].append(convert_coco_person(annotation))
    images = document["images"]
    return [Record(image_directory / image["file_name"], people[image["id"]]) for image in images]


def read_pascal(root: Path) -> list[Record]:
    directory, skirts = root / "pascal_person_part", json.loads(SKIRTS_PATH.read_bytes())
    keypoints_path = root / "voc_people" / "person_keypoints_train.json"
    records = read_coco_people(keypoints_path, directory / "JPEGImages")
    for record in records:
        record.mask_path = directory / "SegmentationPart" / f"{record.image_path.stem}.png"
        record.skirt_rle = skirts.get(record.image_path.stem)
    return records


def read_voc(root: Path) -> list[Record]:
    directory = root / "voc_people"
    return read_coco_people(directory / "person_keypoints_extra.json", directory / "extra")


def read_no_people(root: Path) -> list[Record]:
    """Every fourth image is held out, to measure false positives."""
    paths = sorted((root / "voc_people" / "no_people").glob("*.jpg"))
    return [Record(path) for index, path in enumerate(paths) if index % 4 != 3]


def read_ccp(root: Path) -> list[Record]:
    directory, names = root / "ccp", (f"{n:04}" for n in range(1, CCP_TRAIN_COUNT + 1))
    return [
        Record(directory / f"photos/{name}.jpg", clothing_path=directory / f"masks/{name}.png")
        for name in names
    ]


def read_lsp(root: Path) -> list[Record]:
    people = loadmat(root / "lsp" / "joints.mat")["joints"].transpose(2, 1, 0)[:LSP_TRAIN_COUNT]
    people[..., 2] = 2 - people[..., 2]  # the flag marks occlusion
    return [
        Record(root / f"lsp/images/im{number:04}.jpg", [Person(joints)])
        for number, joints in enumerate(people, 1)
    ]


def read_lspet(root: Path) -> list[Record]:
    people = loadmat(root / "lspet" / "joints.mat")["joints"].transpose(2, 0, 1)
    people = people * (people[..., 2:] > 0) * (1, 1, 2)  # the flag marks labeled joints
    return [
        Record(root / f"lspet/images/im{number:05}.jpg", [Person(joints)])
        for number, joints in enumerate(people, 1)
    ]


READERS = dict(
    pascal=read_pascal,
    no_people=read_no_people,
    ccp=read_ccp,
    voc=read_voc,
    lsp=read_lsp,
    lspet=read_lspet,
)
