"""Writes keypoints.json, in COCO's format with LSP's joints, for each pose training source."""

import argparse
import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from sources import READERS, Person, Record
from tqdm import tqdm

from mmbodyparse.fileio.images import open_image, read_image
from mmbodyparse.fileio.writer import Output
from mmbodyparse.structures.skeletons import LSP_JOINTS

SOURCES = ("pascal", "voc", "lsp", "lspet")
_HEAD_JOINTS = [LSP_JOINTS.index("neck"), LSP_JOINTS.index("head_top")]
_MIN_SCORE = 0.35
_BOX_MARGIN = 0.08
_BATCH_SIZE = 64


def accept_head_joints(person: Person, predicted: np.ndarray) -> None:
    """Copy the confident ones of a neck and a head top (2,3), if the true face lies between."""
    center, length = (
        predicted[:, :2].mean(axis=0),
        np.linalg.norm(np.diff(predicted[:, :2], axis=0)),
    )
    if np.linalg.norm(person.face.mean(axis=0) - center) < 0.45 * length:
        for index, (x, y, score) in zip(_HEAD_JOINTS, predicted, strict=True):
            if score >= _MIN_SCORE:
                person.joints[index] = x, y, 2


def compute_crop_box(person: Person, image: np.ndarray) -> np.ndarray:
    """Return the person's box with a margin, as integer x0, y0, x1, y1 inside the image."""
    x, y, width, height = person.box
    margin = _BOX_MARGIN * max(width, height)
    box = np.round([x - margin, y - margin, x + width + margin, y + height + margin])
    return box.clip(0, image.shape[1::-1] * 2).astype(int)


def label_head_joints(records: Sequence[Record], config: str, checkpoint: str) -> None:
    """Model-label the neck and the head top of every person with face keypoints, in place."""
    from mmbodyparse.inference.openmmlab import MMPoseModel
    from mmbodyparse.inference.pipeline import estimate_poses

    model = MMPoseModel(config, checkpoint)
    pairs = [(r.image_path, person) for r in records for person in r.people if len(person.face)]
    for batch in batched(tqdm(pairs, disable=None), _BATCH_SIZE, strict=False):
        images, people = [read_image(path) for path, _ in batch], [person for _, person in batch]
        boxes = np.array([*map(compute_crop_box, people, images, strict=True)])
        for person, pose in zip(people, estimate_poses(model, images, boxes)[0], strict=True):
            accept_head_joints(person, pose[_HEAD_JOINTS])


def build_document(records: Sequence[Record]) -> dict:
    """Return the COCO document that `PartPoseDataset` reads."""
    images, annotations = [], []
    for image_id, record in enumerate(records, 1):
        with open_image(record.image_path) as image:
            width, height = image.size
        images.append(
            dict(id=image_id, file_name=record.image_path.name, width=width, height=height)
        )
        for person_id, person in enumerate(record.people, 1):
            annotation = dict(
                id=len(annotations) + 1,
                image_id=image_id,
                category_id=1,
                bbox=person.box or [0, 0, width, height],
                keypoints=person.joints.round(2).ravel().tolist(),
                num_keypoints=int(np.count_nonzero(person.joints[:, 2])),
                person_id=person_id,
                absent_joints=person.absent_joints,
                box_is_person=person.box is not None,
            )
            annotations.append(annotation)
    categories = [dict(id=1, name="person", keypoints=LSP_JOINTS)]
    return dict(images=images, annotations=annotations, categories=categories)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", choices=SOURCES)
    parser.add_argument("--data-root", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path, default=Path("data/body_parts"))
    parser.add_argument(
        "--teacher",
        nargs=2,
        metavar=("CONFIG", "CHECKPOINT"),
        help="a model with LSP's joints that labels VOC's necks and head tops; default: unlabeled",
    )
    parser.add_argument("--limit", type=int, help="prepare only this many images of each source")
    parser.add_argument("--overwrite", action="store_true", help="replace files of other origin")
    args = parser.parse_args()
    for source in args.sources:
        output = Output.for_file(args.out / source / "keypoints.json", [], args.overwrite)
        output.check_conflicts()
        records = READERS[source](args.data_root)[: args.limit]
        if args.teacher and source in ("pascal", "voc"):
            label_head_joints(records, *args.teacher)
        document = build_document(records)
        output.commit_bytes(json.dumps(document).encode())
        print(f"{args.out / source}: {len(document['annotations'])} people", flush=True)


if __name__ == "__main__":
    main()
