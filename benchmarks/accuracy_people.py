"""Per-person accuracy without given boxes, on Pascal and LSP, and its ceilings."""

import argparse
import itertools
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as mask_utils
from scipy.io import loadmat
from scipy.optimize import linear_sum_assignment
from tqdm import tqdm

from mmbodyparse import BodyParser
from mmbodyparse.fileio.images import read_image
from mmbodyparse.inference import pipeline
from mmbodyparse.inference.detection import Detections, DetectionSettings
from mmbodyparse.inference.people import select_people
from mmbodyparse.seg.evaluation.coco_people import PersonAnnotations, encode_people
from mmbodyparse.structures.classes import make_palette
from mmbodyparse.structures.skeletons import LIMB_JOINTS
from mmbodyparse.visualization.drawing import draw_overlay, make_contact_sheet

LSP_SPLITS = dict(tune=slice(800, 1000), val=slice(1000, None))
WORST_IMAGE_COUNT, SHEET_IMAGE_COUNT = 30, 15


def read_lsp(root, split, limit=None):
    """Return pairs of an image and its joints (1,14,2)."""
    joints = loadmat(root / "lsp/joints.mat")["joints"].transpose(2, 1, 0)[..., :2]
    return [
        (read_image(root / f"lsp/images/im{index + 1:04}.jpg"), joints[index, None])
        for index in range(len(joints))[LSP_SPLITS[split]][:limit]
    ]


def make_mosaics(scenes):
    """Join consecutive scenes edge to edge: in a row of two, a row of three, two rows of two."""
    mosaics, start = [], 0
    for layout in itertools.cycle([(2,), (3,), (2, 2)]):
        if start + sum(layout) > len(scenes):
            return mosaics
        canvas, people, top, width = np.zeros((1000, 1500, 3), np.uint8), [], 0, 0
        for count in layout:
            left, row = 0, scenes[start : start + count]
            for image, joints in row:
                canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
                people.append(joints + np.array([left, top]))
                left += image.shape[1]
            start, width = start + count, max(width, left)
            top += max(len(image) for image, _ in row)
        mosaics.append((canvas[:top, :width], np.concatenate(people)))


def count_correct_joints(poses, true_joints):
    """Match poses one to one, and count the joints within 0.2 torso diameters of the truth."""
    torsos = np.linalg.norm(true_joints[:, 9] - true_joints[:, 2], axis=1)[:, None, None]
    distances = np.linalg.norm(true_joints[:, None] - poses[None, :, :, :2], axis=3)
    counts = (distances <= 0.2 * torsos).sum(axis=2)
    return counts[linear_sum_assignment(counts, maximize=True)].sum()


def report_lsp(model, scenes):
    for name, group in (("alone", scenes), ("in mosaics", make_mosaics(scenes))):
        results = model.stream(image for image, _ in tqdm(group, f"LSP {name}", disable=None))
        correct, predicted, labeled = np.sum(
            [
                (count_correct_joints(result.poses, joints), len(result.poses), len(joints))
                for result, (_, joints) in zip(results, group, strict=True)
            ],
            axis=0,
        )
        print(
            f"LSP {name}: PCK@0.2 {100 * correct / 14 / labeled:.1f} on {labeled} people, "
            f"{predicted / labeled:.2f} poses for each"
        )


def count_wrist_sides(result, people):
    """Count the visible wrists on a sided forearm mask that have the right side, and all such."""
    masks = {side: result.mask("lower_arm", side=side) for side in ("left", "right")}
    counts = np.zeros(2, int)
    for person, side in itertools.product(people, masks):
        x, y, flag = np.reshape(person["keypoints"], (-1, 3))[LIMB_JOINTS.index(f"{side}_wrist")]
        pixel = tuple(np.clip((round(y), round(x)), 0, np.subtract(result.size, 1)))
        if flag == 2:
            counts += masks[side][pixel], masks["left"][pixel] | masks["right"][pixel]
    return counts


def compute_true_owners(people, size):
    """Return (H,W): 1 + the index of the outline or box in which each pixel is deepest."""
    depths = []
    for person in people:
        outline = person["segmentation"] or np.array([person["bbox"]], float)
        mask = mask_utils.decode(mask_utils.merge(mask_utils.frPyObjects(outline, *size)))
        inside, outside = (
            cv2.distanceTransform(m.copy(), cv2.DIST_L2, 3) for m in (mask, 1 - mask)
        )
        depths.append(inside - outside if person["segmentation"] else -0.5 - outside)
    return np.argmax(depths, axis=0) + 1


def predict_ceilings(model, image, labels, people):
    """Return the COCO results with true boxes, and with each body pixel's true owner too."""
    labeled = [person for person in people if not person["iscrowd"]]
    if not labeled:
        return [], []
    size, boxes = image.shape[:2], np.array([person["bbox"] for person in labeled], float)
    boxes[:, 2:] += boxes[:, :2]
    detections = Detections.from_boxes(boxes, np.ones(len(boxes)), size)
    outputs = pipeline.estimate_poses(model.pose_model, [image] * len(boxes), detections.crop_boxes)
    found = select_people(detections, *outputs, labels, size, model.bones, DetectionSettings(0))
    rows = [np.abs(outputs[0] - pose).sum(axis=(1, 2)).argmin() for pose in found.poses]
    scores = np.zeros(len(labeled))
    scores[rows] = found.scores
    owners = compute_true_owners(labeled + [p for p in people if p["iscrowd"]], size)
    return (
        encode_people(found.compute_owner_map(size) * (labels > 0), found.poses, found.scores),
        encode_people(owners * (labels > 0), outputs[0], scores),
    )


def count_mask_errors(annotations, predictions):
    """Return each image id's missed people and false positives, at a mask IoU of 0.5."""
    evaluation, errors = annotations.run_evaluation(predictions, "segm"), {}
    for image_id, record in zip(predictions, evaluation.evalImgs, strict=False):  # all areas first
        if record is not None:
            missed = (record["gtMatches"][0] == 0) & (record["gtIgnore"] == 0)
            errors[image_id] = missed.sum(), (record["dtMatches"][0] == 0).sum()
    return errors


def draw_people(image, result):
    palette = make_palette(len(result.poses) + 1)
    person_ids = result.person_ids.astype(np.uint8)
    return draw_overlay(image, person_ids, palette, result.poses, result.identities)


def report_pascal(model, root, split, limit, output_directory):
    annotations = PersonAnnotations(root / f"voc_people/person_keypoints_{split}.json")
    names = {i: image["file_name"] for i, image in list(annotations.images.items())[:limit]}
    predictions = {"Nothing": {}, "True boxes": {}, "True boxes and true owners": {}}
    wrist_counts, overlays = np.zeros(2, int), {}
    for image_id, name in tqdm(names.items(), "Pascal", disable=None):
        image = read_image(root / "pascal_person_part/JPEGImages" / name)
        result, people = model(image), annotations.people[image_id]
        variants = (
            encode_people(result.person_ids, result.poses, result.scores),
            *predict_ceilings(model, image, result.labels, people),
        )
        for variant_predictions, variant in zip(predictions.values(), variants, strict=True):
            variant_predictions[image_id] = variant
        wrist_counts += count_wrist_sides(result, people)
        if output_directory:
            overlays[image_id] = draw_people(image, result)
    print(f"Pascal {split}, {len(names)} images")
    print("| Given | Mask AP | Mask AP50 | Keypoint AP | Keypoint AP50 |\n|---|---|---|---|---|")
    for given, variant_predictions in predictions.items():
        metrics = annotations.compute_metrics(variant_predictions)
        keys = "mask_AP", "mask_AP50", "keypoint_AP", "keypoint_AP50"
        print(f"| {given} | " + " | ".join(f"{metrics[key]:.1f}" for key in keys) + " |")
    correct, total = wrist_counts
    print(f"Visible wrists on a sided forearm mask: {correct / max(total, 1):.1%} of {total} right")
    if output_directory:
        errors = count_mask_errors(annotations, predictions["Nothing"])
        worst = sorted(errors, key=lambda image_id: -sum(errors[image_id]))[:WORST_IMAGE_COUNT]
        panels = [
            ("{}: {} missed, {} false".format(names[i], *errors[i]), overlays[i]) for i in worst
        ]
        output_directory.mkdir(parents=True, exist_ok=True)
        for index, group in enumerate(itertools.batched(panels, SHEET_IMAGE_COUNT, strict=False)):
            make_contact_sheet(group, 5, 400).save(output_directory / f"worst_{index + 1}.jpg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data_root",
        type=Path,
        nargs="?",
        default="data",
        help="has pascal_person_part/, voc_people/, lsp/",
    )
    parser.add_argument("--model", default="small")
    parser.add_argument("--split", choices=LSP_SPLITS, default="val")
    parser.add_argument("--dataset", choices=("pascal", "lsp"), help="by default both")
    parser.add_argument("--limit", type=int, help="use only the first images of each dataset")
    parser.add_argument("--out", type=Path, help="directory for contact sheets of the worst images")
    args = parser.parse_args()
    model = BodyParser(args.model)
    if args.dataset != "lsp":
        report_pascal(model, args.data_root, args.split, args.limit, args.out)
    if args.dataset != "pascal":
        model.refine = False  # the graph does not change poses
        report_lsp(model, read_lsp(args.data_root, args.split, args.limit))


if __name__ == "__main__":
    main()
