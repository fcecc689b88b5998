"""Networks whose outputs follow from the colors of their input, so that they can be predicted.

Red pixels are heads, and green pixels are torsos.
"""

import cv2
import numpy as np

from mmbodyparse.inference.standalone import ModelSpec, StandaloneParser, StandalonePoseModel
from mmbodyparse.structures.classes import BODY_PARTS
from mmbodyparse.structures.skeletons import LSP_JOINTS


def draw_people(size, boxes):
    """Return a black image of `size` (H,W), with a head over a torso in each xyxy box."""
    image = np.zeros((*size, 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        image[y0:y1, x0:x1] = 0, 255, 0
        image[y0 : y0 + (y1 - y0) // 3, x0:x1] = 255, 0, 0
    return image


def compute_labels(image):
    return (image[..., 0] > 127) + 2 * (image[..., 1] > 127).astype(np.uint8)


def compute_logits(images):
    logits = np.zeros((len(images), len(BODY_PARTS), *images.shape[1:3]), np.float32)
    logits[:, 1:3] = images.transpose(0, 3, 1, 2)[:, :2] / 16
    logits[:, 0] = 8
    return logits


class ColorNetwork:
    """Records its inputs' shapes. With a `device` other than "cpu", the pipeline batches."""

    def __init__(self, compute_outputs, device):
        self.compute_outputs, self.device, self.shapes = compute_outputs, device, []

    def __call__(self, images):
        self.shapes.append(images.shape[:3])
        return self.compute_outputs(images)


def _compute_parser_outputs(images):
    """Each connected region of at least 12 rows is a candidate; smaller people are not seen."""
    logits, candidates = compute_logits(images), np.zeros((len(images), 32, 5), np.float32)
    for image_logits, rows in zip(logits, candidates, strict=True):
        is_body = (image_logits.argmax(axis=0) > 0).astype(np.uint8)
        _, regions, statistics, _ = cv2.connectedComponentsWithStats(is_body)
        for index, (x, y, width, height, _) in enumerate(statistics[1:]):
            if height < 12:
                image_logits[1:, regions == index + 1] = 0
                continue
            box = np.divide((x, y, x + width, y + height), np.tile(is_body.shape[::-1], 2))
            rows[index] = *box, 0.9
    return dict(seg_logits=logits, person_candidates=candidates)


def _compute_pose_outputs(images):
    """Every joint lies at the centroid of the head."""
    head, (y, x) = images[..., 0] / 255, np.indices(images.shape[1:3])
    center_x, center_y = (
        (head * axis).sum((1, 2), keepdims=True) / head.sum((1, 2), keepdims=True).clip(1)
        for axis in (x, y)
    )
    heatmap = np.exp(-((x - center_x) ** 2 + (y - center_y) ** 2) / 8).astype(np.float32)
    logits = compute_logits(images)
    return dict(
        heatmaps=heatmap[:, None].repeat(len(LSP_JOINTS), axis=1),
        part_logits=logits[:, :7],
        ownership_logits=logits[:, 1:2] + logits[:, 2:3] - 4,
    )


def create_parser(device="cpu", area=128 * 96):
    pipeline = [dict(type="ResizeToArea", area=area), dict(type="PackSegInputs")]
    spec = ModelSpec(BODY_PARTS, dict(pipeline=pipeline), graph_settings=dict(pi=0.25, psi=1.5))
    return StandaloneParser(ColorNetwork(_compute_parser_outputs, device), spec)


def create_pose_model(device="cpu", flip_test=False):
    pipeline = [
        dict(type="GetBBoxCenterScale", padding=1.0),
        dict(type="TopdownAffine", input_size=(48, 64), use_udp=True),
    ]
    spec = ModelSpec(LSP_JOINTS, dict(pipeline=pipeline, codec=dict(type="UDPHeatmap")))
    return StandalonePoseModel(ColorNetwork(_compute_pose_outputs, device), spec, flip_test)
