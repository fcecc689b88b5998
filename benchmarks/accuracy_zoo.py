"""Pascal IoU with and without the graph, skirt recall and false positives of pretrained parsers."""

import argparse
from pathlib import Path

import numpy as np

from mmbodyparse import BodyParser, zoo
from mmbodyparse.fileio.images import read_image
from mmbodyparse.fileio.masks import read_mask
from mmbodyparse.graph import compute_label_map, refine
from mmbodyparse.structures.classes import BODY_PARTS, PASCAL, ClassMapping

LIST_DIRECTORY = Path(__file__).parents[1] / "tools/dataset_converters/pascal_person_part"
TO_PASCAL = ClassMapping(BODY_PARTS, dict(skirt="background"))
CCP_TUNE_NUMBERS, CCP_DRESS_AND_SKIRT = range(801, 901), (14, 42)


def predict_labels(parser, paths):
    """Yield each image's labels before and after the graph. `parser` does not refine."""
    for path, result in zip(paths, parser.stream(paths), strict=True):
        options = dict(part_maps=result.part_maps, bones=parser.bones, settings=parser.settings)
        refined = refine(read_image(path), result.probabilities, result.poses, **options)
        yield result.labels, compute_label_map(refined)


def report_pascal(parser, root, split):
    names = (LIST_DIRECTORY / f"{split}_id.txt").read_text().split()
    predictions = predict_labels(parser, [root / f"JPEGImages/{name}.jpg" for name in names])
    class_count = len(PASCAL)
    counts = np.zeros((2, 256 * class_count))
    for name, label_maps in zip(names, predictions, strict=True):
        truth = read_mask(root / f"SegmentationPart/{name}.png", class_count).astype(int)
        for row, labels in zip(counts, label_maps, strict=True):
            pairs = truth * class_count + TO_PASCAL.map_labels(labels)
            row += np.bincount(pairs.ravel(), minlength=len(row))
    for name, row in zip(("without the graph", "with the graph"), counts, strict=True):
        matrix = row.reshape(-1, class_count)[:class_count]
        ious = 100 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1) - matrix.diagonal())
        by_class = ", ".join(f"{c} {iou:.2f}" for c, iou in zip(PASCAL, ious, strict=True))
        print(f"  Pascal {split}, {name}: mIoU {ious.mean():.2f} ({by_class})", flush=True)


def report_skirts(parser, root):
    masks = {n: read_mask(root / f"masks/{n:04}.png", 256) for n in CCP_TUNE_NUMBERS}
    regions = {n: np.isin(mask, CCP_DRESS_AND_SKIRT) for n, mask in masks.items()}
    regions = {root / f"photos/{n:04}.jpg": mask for n, mask in regions.items() if mask.any()}
    pairs = zip(predict_labels(parser, [*regions]), regions.values(), strict=True)
    is_body = np.concatenate([labels[region] > 0 for (_, labels), region in pairs])
    print(f"  Skirt and dress pixels that are body, {len(regions)} images: {is_body.mean():.2%}")


def report_false_positives(parser, directory):
    paths = sorted(directory.glob("*.jpg"))[3::4]  # held out by tools/dataset_converters
    is_body = np.concatenate([labels.ravel() > 0 for _, labels in predict_labels(parser, paths)])
    print(f"  Body pixels in {len(paths)} images without people: {is_body.mean():.2%}")


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--models", nargs="+", choices=zoo.PARSERS, default=zoo.PARSERS)
    arguments.add_argument("--split", choices=("tune", "val"), default="val")
    arguments.add_argument("--data-root", type=Path, default=Path("data"))
    arguments.add_argument("--device")
    args = arguments.parse_args()
    for name in args.models:
        print(name)
        parser = BodyParser(name, refine=False, device=args.device)
        report_pascal(parser, args.data_root / "pascal_person_part", args.split)
        report_skirts(parser, args.data_root / "ccp")
        report_false_positives(parser, args.data_root / "voc_people/no_people")


if __name__ == "__main__":
    main()
