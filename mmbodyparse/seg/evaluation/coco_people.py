"""Person mask AP and limb keypoint AP, computed by pycocotools."""

import contextlib
import io
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from pycocotools import mask as mask_utils
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmbodyparse.errors import InputError
from mmbodyparse.structures.names import normalize_name
from mmbodyparse.structures.skeletons import LIMB_JOINTS, LSP_JOINTS, LSP_SIGMAS

_LSP_LIMB_INDICES = [LSP_JOINTS.index(name) for name in LIMB_JOINTS]


def encode_people(person_ids: np.ndarray, poses: np.ndarray, scores: np.ndarray) -> list[dict]:
    """Convert one image's predictions to COCO results.

    Args:
        person_ids: (H,W) 1 + the index of each pixel's person, or 0.
        poses: (N,14,3) in LSP order.
        scores: (N,) by which the people are ranked.

    Returns:
        For each person a run-length encoded `segmentation`, the limb `keypoints` and the `score`.
    """
    person_ids = np.asfortranarray(person_ids)
    return [
        dict(
            segmentation=mask_utils.encode((person_ids == index + 1).view(np.uint8)),
            keypoints=pose[_LSP_LIMB_INDICES].ravel().tolist(),
            score=float(score),
        )
        for index, (pose, score) in enumerate(zip(poses, scores, strict=True))
    ]


def _split_path(path: str | Path) -> tuple[str, ...]:
    """Return the parts of a path without its suffix, innermost first."""
    return PurePosixPath(str(path).replace("\\", "/")).with_suffix("").parts[::-1]


class PersonAnnotations:
    """The people of a COCO keypoint annotation file, reduced to the twelve limb joints.

    Args:
        path: The JSON file. One of its categories must name all of `LIMB_JOINTS`.

    Attributes:
        images: The file's image records, by id.
        people: Each image id's annotations, with `keypoints` in the order of `LIMB_JOINTS`.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = path
        self.people: dict[Any, list[dict]] = defaultdict(list)
        self._ids_by_stem: dict[str, list] = defaultdict(list)
        try:
            document = json.loads(Path(path).read_bytes())
            self.images = {image["id"]: image for image in document["images"]}
            for image_id, image in self.images.items():
                self._ids_by_stem[_split_path(image["file_name"])[0]].append(image_id)
            self._read_people(document)
        except (OSError, ValueError, TypeError, KeyError, IndexError) as error:
            raise InputError(f"{path}: not a COCO keypoint annotation file: {error!r}") from error

    def _read_people(self, document: dict) -> None:
        joint_indices = {}
        for category in document["categories"]:
            names = [normalize_name(name) for name in category.get("keypoints", ())]
            if set(LIMB_JOINTS) <= set(names) and category.get("name", "person") == "person":
                joint_indices[category["id"]] = [names.index(name) for name in LIMB_JOINTS]
        if not joint_indices:
            raise ValueError(f"no category 'person' names the keypoints {LIMB_JOINTS}")
        for person in document["annotations"]:
            if (indices := joint_indices.get(person["category_id"])) is None:
                continue
            joints = np.reshape(person.get("keypoints") or [], (-1, 3))
            joints = joints[indices] if len(joints) else np.zeros((len(indices), 3))
            self.people[person["image_id"]].append(
                dict(
                    bbox=person["bbox"],
                    area=person["area"],
                    iscrowd=int(person.get("iscrowd", 0)),
                    segmentation=person.get("segmentation") or None,
                    keypoints=joints.ravel().tolist(),
                    num_keypoints=int((joints[:, 2] > 0).sum()),
                )
            )

    def find_image_id(self, image_path: str | Path) -> Any:
        """Return the id of the image whose `file_name` is the end of `image_path`."""
        parts = _split_path(image_path)
        matches = [
            image_id
            for image_id in self._ids_by_stem.get(parts[0], ())
            for name in [_split_path(self.images[image_id]["file_name"])]
            if name == parts[: len(name)]
        ]
        if len(matches) != 1:
            raise InputError(f"{self.path} has {len(matches)} images that match {image_path}.")
        return matches[0]

    def run_evaluation(self, predictions: Mapping[Any, list[dict]], iou_type: str) -> COCOeval:
        """Match and accumulate the images of `predictions`.

        Args:
            predictions: The output of `encode_people` for each image id.
            iou_type: "segm" or "keypoints". For "segm", a person with no outline becomes a crowd
                region that fills their box, in which predictions are neither right nor wrong.

        Returns:
            The summarized evaluation. Its image ids are the positions in `predictions`.
        """
        images, truths, results = [], [], []
        for index, (image_id, people) in enumerate(predictions.items()):
            images.append(self.images[image_id] | dict(id=index))
            results += [person | dict(image_id=index, area=1) for person in people]
            for person in self.people.get(image_id, ()):
                truths.append(person | dict(image_id=index))
                if iou_type == "segm" and not person["segmentation"]:
                    x, y, width, height = person["bbox"]
                    polygon = [x, y, x + width, y, x + width, y + height, x, y + height]
                    truths[-1] |= dict(segmentation=[polygon], iscrowd=1)
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = COCOeval(_make_coco(images, truths), _make_coco(images, results), iou_type)
            evaluation.params.kpt_oks_sigmas = np.take(LSP_SIGMAS, _LSP_LIMB_INDICES)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return evaluation

    def compute_metrics(self, predictions: Mapping[Any, list[dict]]) -> dict[str, float]:
        """Return AP, AP50 and AP75 of masks and keypoints in percent, or NaN without labels."""
        return {
            f"{kind}_{name}": round(100 * float(value), 2) if value >= 0 else np.nan
            for kind, iou_type in (("mask", "segm"), ("keypoint", "keypoints"))
            for name, value in zip(
                ("AP", "AP50", "AP75"),
                self.run_evaluation(predictions, iou_type).stats[:3],
                strict=True,
            )
        }


def _make_coco(images: list[dict], annotations: list[dict]) -> COCO:
    coco = COCO()
    numbered = [entry | dict(id=i, category_id=1) for i, entry in enumerate(annotations, start=1)]
    coco.dataset = dict(images=images, annotations=numbered, categories=[dict(id=1)])
    coco.createIndex()
    return coco
