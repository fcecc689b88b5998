"""The COCO keypoint files that `predict` writes. `keypoints.PoseFile` reads them."""

from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from mmbodyparse.structures.poses import VISIBLE_JOINT_SCORE
from mmbodyparse.structures.skeletons import LSP_JOINTS, LSP_LINKS, LSP_SIGMAS

POSE_FORMAT_VERSION = 2
_CATEGORY = dict(
    id=1,
    name="person",
    supercategory="person",
    keypoints=LSP_JOINTS,
    skeleton=[[parent + 1, child + 1] for parent, child in LSP_LINKS],
    sigmas=LSP_SIGMAS,
)


def encode_person_mask(person_ids: np.ndarray, identity: int, box: np.ndarray) -> dict[str, Any]:
    """Return COCO's compressed RLE of `person_ids == identity`, scanning only inside `box`.

    Args:
        person_ids: (H,W) integers.
        identity: The value to encode.
        box: x0, y0, x1, y1 that contains every pixel of that value.
    """
    height, width = person_ids.shape
    x0, y0, x1, y1 = map(int, box)
    columns = (person_ids[y0:y1, x0:x1] == identity).T
    changes = np.flatnonzero(np.diff(columns, prepend=False, append=False))
    x, y = np.divmod(changes, columns.shape[1] + 1)
    # RLE is column-major. An offset occurs twice where a run continues in the next column.
    offsets, occurrences = np.unique((x + x0) * height + y + y0, return_counts=True)
    offsets = offsets[(occurrences == 1) & (offsets < height * width)]
    counts = np.diff(offsets, prepend=0, append=height * width).tolist()
    rle = coco_mask.frPyObjects(dict(size=[height, width], counts=counts), height, width)
    return dict(size=[height, width], counts=rle["counts"].decode())


def make_pose_document(
    image_fields: dict[str, Any],
    poses: np.ndarray,
    scores: np.ndarray,
    identities: np.ndarray,
    boxes: np.ndarray,
    person_ids: np.ndarray,
) -> dict[str, Any]:
    """Describe the N people of one image as a COCO keypoint annotation file.

    Args:
        image_fields: `file_name` and any other fields of the entry in `images`.
        poses: (N,14,3) x, y and score in LSP order.
        scores: (N,) the confidence of each person.
        identities: (N,) each person's value in `person_ids`, and their annotation id.
        boxes: (N,4) x0, y0, x1, y1 around each person's pixels.
        person_ids: (H,W) integers.

    Returns:
        A JSON-serializable document of format `POSE_FORMAT_VERSION`.
    """
    annotations = []
    for pose, score, identity, box in zip(poses, scores, identities, boxes, strict=True):
        segmentation = encode_person_mask(person_ids, identity, box)
        is_visible = pose[:, 2] >= VISIBLE_JOINT_SCORE
        joints = pose.astype(float).round(3).tolist()
        flagged = zip(joints, (2 * is_visible).tolist(), strict=True)
        annotations.append(
            dict(
                id=int(identity),
                image_id=1,
                category_id=1,
                iscrowd=0,
                score=round(float(score), 4),
                bbox=[*box[:2].tolist(), *(box[2:] - box[:2]).tolist()],
                area=int(coco_mask.area(segmentation)),
                num_keypoints=int(is_visible.sum()),
                keypoints=[value for (x, y, _), flag in flagged for value in (x, y, flag)],
                keypoint_scores=[joint[2] for joint in joints],
                segmentation=segmentation,
            )
        )
    height, width = person_ids.shape
    return dict(
        format_version=POSE_FORMAT_VERSION,
        info=dict(description="Model-labelled by mmbodyparse"),
        licenses=[],
        images=[dict(id=1, **image_fields, height=height, width=width)],
        categories=[_CATEGORY],
        annotations=annotations,
    )
