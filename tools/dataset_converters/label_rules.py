"""Turns a dataset's own labels and a teacher's probabilities into part masks and person ids."""

from collections.abc import Sequence

import cv2
import numpy as np
from sources import Person

from mmbodyparse.structures.classes import BODY_PARTS, IGNORE_INDEX
from mmbodyparse.structures.skeletons import LSP_JOINTS, LSP_LINKS

TORSO, UPPER_LEG, SKIRT = map(BODY_PARTS.index, ("torso", "upper_leg", "skirt"))
# Ids of Clothing Co-Parsing.
CCP_BAGS, CCP_COATS, CCP_DRESS, CCP_SKIRT = (2, 33, 56), (10, 11, 13), 14, 42

_TORSO_JOINTS = ("left_shoulder", "right_shoulder", "right_hip", "left_hip")
_TORSO_INDICES = [LSP_JOINTS.index(name) for name in _TORSO_JOINTS]
_LINKS = [*LSP_LINKS, *zip(_TORSO_INDICES, np.roll(_TORSO_INDICES, 1), strict=True)]
_SKELETON_COST = 0.05  # per pixel of distance; it only breaks ties between overlapping regions
_BOX_COST = 2.0  # an outline wins over a box


def compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance (H,W) from the nearest nonzero pixel of `mask`."""
    return cv2.distanceTransform((mask == 0).astype(np.uint8), cv2.DIST_L2, 3)


def label_clothing(
    probabilities: np.ndarray, clothing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Label one CCP image: the outline and the skirts are CCP's, the parts are the teacher's.

    Args:
        probabilities: The teacher's (H,W,C), with 7 or 8 classes.
        clothing: (H,W) CCP ids, in which bystanders are 0.

    Returns:
        The part mask and the person ids, each (H,W). Bystanders are 255 in both.
    """
    predicted = probabilities.argmax(axis=2)
    is_person = (clothing > 0) & ~np.isin(clothing, CCP_BAGS)
    labels = (is_person * (1 + probabilities[..., 1:SKIRT].argmax(axis=2))).astype(np.uint8)
    torso_rows = np.nonzero(is_person & (predicted == TORSO))[0]
    is_low = np.arange(len(labels))[:, None] > (np.median(torso_rows) if len(torso_rows) else 0)
    is_dress = (clothing == CCP_DRESS) & ((predicted == 0) | (predicted >= UPPER_LEG))
    is_coat = np.isin(clothing, CCP_COATS) & np.isin(predicted, (0, SKIRT))
    is_thick_coat = cv2.morphologyEx(is_coat.astype(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7))) > 0
    labels[(clothing == CCP_SKIRT) | (is_low & (is_dress | is_thick_coat))] = SKIRT
    is_bystander = (predicted > 0) & (compute_distances(clothing) > 4)
    labels[is_bystander] = IGNORE_INDEX
    return labels, np.where(is_bystander, IGNORE_INDEX, is_person).astype(np.uint8)


def draw_skeleton(person: Person, shape: tuple[int, ...]) -> np.ndarray:
    """Rasterize the bones, joints and face points or, if none is labeled, the box's center."""
    canvas = np.zeros(shape, np.uint8)
    points, is_labeled = person.joints[:, :2].round().astype(np.int32), person.joints[:, 2] > 0
    dots = np.concatenate([points[is_labeled], person.face.round().astype(np.int32)])
    if len(dots) == 0 and person.box is not None:
        dots = (person.box[:2] + np.divide(person.box[2:], 2)).astype(np.int32)[None]
    lines = [points[[*link]] for link in _LINKS if is_labeled[[*link]].all()]
    return cv2.polylines(canvas, [*lines, *(np.stack([dot, dot]) for dot in dots)], False, 1)


def compute_person_costs(person: Person, shape: tuple[int, ...]) -> np.ndarray:
    """Return the cost (H,W) of giving each pixel to `person`; infinite if it is out of reach."""
    skeleton_distances = compute_distances(draw_skeleton(person, shape)).clip(max=max(shape))
    if person.box is None:
        labeled = person.joints[person.joints[:, 2] > 0, :2]
        reach = 0.22 * np.ptp(labeled, axis=0).max() if len(labeled) else 0
        return np.where(skeleton_distances < reach, skeleton_distances, np.inf)
    region = np.zeros(shape, np.uint8)
    for polygon in person.outline:
        cv2.fillPoly(region, [np.reshape(polygon, (-1, 2)).round().astype(np.int32)], 1)
    if not person.outline:
        cv2.rectangle(region, [round(value) for value in person.box], 1, cv2.FILLED)
    distances = compute_distances(region)
    costs = distances + _SKELETON_COST * skeleton_distances + _BOX_COST * (not person.outline)
    reach = 3 + (0.1 if person.outline else 0.02) * max(person.box[2:])
    return np.where(distances < reach, costs, np.inf)


def assign_person_ids(labels: np.ndarray, people: Sequence[Person]) -> np.ndarray:
    """Return (H,W): 0 on background, 1 + the index of each body pixel's person, or else 255."""
    person_ids = np.full(labels.shape, IGNORE_INDEX, np.uint8)
    lowest_costs = np.full(labels.shape, np.inf)
    for person_id, person in enumerate(people, 1):
        costs = compute_person_costs(person, labels.shape)
        person_ids[costs < lowest_costs] = person_id
        lowest_costs = np.minimum(lowest_costs, costs)
    return person_ids * (labels != 0)
