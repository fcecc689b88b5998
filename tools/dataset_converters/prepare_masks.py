"""Writes images/, masks/ and person_ids/ of each training source of the pretrained models."""

import argparse
import os
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import cv2
import numpy as np
from label_rules import SKIRT, assign_person_ids, label_clothing
from pycocotools import mask as coco_mask
from sources import READERS, Record
from tqdm import tqdm

from mmbodyparse.fileio.images import encode_label_map, read_image
from mmbodyparse.fileio.masks import read_mask
from mmbodyparse.fileio.writer import Output
from mmbodyparse.structures.classes import PASCAL, make_palette

# For each source without part masks: the teacher's input side, and whether it averages a flip.
TEACHER_VIEWS = dict(ccp=(616, True), voc=(672, True), lsp=(364, False), lspet=(364, False))
_MAX_PENDING = 256
_PALETTE = make_palette(256)


def restore_probabilities(maps: np.ndarray, fractions: np.ndarray, shape: tuple) -> np.ndarray:
    """Resize the teacher's padded maps (h,w,C) to the image, giving (H,W,C)."""
    padded_size = (shape[::-1] / fractions).round().astype(int).tolist()
    planes = [cv2.resize(maps[..., index], padded_size) for index in range(maps.shape[2])]
    return np.dstack([plane[: shape[0], : shape[1]] for plane in planes])


def label_record(record: Record, prediction: tuple | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the part mask and the person ids of one image, each (H,W) uint8."""
    shape = read_image(record.image_path).shape[:2]
    labels = np.zeros(shape, np.uint8)
    if record.mask_path is not None:
        labels = read_mask(record.mask_path, len(PASCAL))
        if record.skirt_rle is not None:
            labels = np.where(coco_mask.decode(record.skirt_rle) & (labels == 0), SKIRT, labels)
    elif prediction is not None:
        probabilities = restore_probabilities(*prediction, shape)
        if record.clothing_path is not None:
            return label_clothing(probabilities, read_mask(record.clothing_path, 256))
        labels = probabilities.argmax(axis=2)
    labels = labels.astype(np.uint8)
    return labels, assign_person_ids(labels, record.people)


def write_record(
    record: Record, prediction: tuple | None, directory: Path, overwrite: bool
) -> None:
    source, name = record.image_path, record.image_path.stem
    labels, person_ids = label_record(record, prediction)
    files = {
        f"images/{source.name}": source.read_bytes(),
        f"masks/{name}.png": encode_label_map(labels, _PALETTE),
        f"person_ids/{name}.png": encode_label_map(person_ids, _PALETTE),
    }
    with Output(directory, name, list(files), [source], overwrite) as output:
        for relative_path, data in files.items():
            output.write_bytes(relative_path, data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", choices=READERS)
    parser.add_argument("--data-root", type=Path, default=Path("data"))
    parser.add_argument("--out", type=Path, default=Path("data/body_parts"))
    parser.add_argument(
        "--teacher",
        nargs=2,
        metavar=("CONFIG", "CHECKPOINT"),
        help=f"the parser that labels {', '.join(TEACHER_VIEWS)}",
    )
    parser.add_argument(
        "--teacher-side", type=int, help="input side; default: 364 to 672 by source"
    )
    parser.add_argument("--limit", type=int, help="prepare only this many images of each source")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--overwrite", action="store_true", help="replace files of other origin")
    args = parser.parse_args()
    model = None
    if TEACHER_VIEWS.keys() & set(args.sources):
        if args.teacher is None:
            parser.error(f"the sources {', '.join(TEACHER_VIEWS)} need --teacher")
        import teacher

        model = teacher.load_teacher(*args.teacher)
    with ProcessPoolExecutor(args.workers) as pool:
        for source in args.sources:
            records = READERS[source](args.data_root)[: args.limit]
            predictions = repeat(None, len(records))
            if source in TEACHER_VIEWS:
                paths = [record.image_path for record in records]
                side, flip = TEACHER_VIEWS[source]
                predictions = teacher.predict_probabilities(
                    model, paths, args.teacher_side or side, flip, args.workers // 4
                )
            pending = deque()
            for arguments in zip(tqdm(records, source, disable=None), predictions, strict=True):
                pending.append(
                    pool.submit(write_record, *arguments, args.out / source, args.overwrite)
                )
                if len(pending) > _MAX_PENDING:
                    pending.popleft().result()
            for future in pending:
                future.result()
            print(f"{args.out / source}: {len(records)} images", flush=True)


if __name__ == "__main__":
    main()
