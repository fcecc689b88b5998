"""COCO-format keypoints with part masks, and the targets of `HCRNPartHead`."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmpose.datasets.datasets import BaseCocoStyleDataset
from mmpose.datasets.transforms import PackPoseInputs
from mmpose.registry import DATASETS, TRANSFORMS
from mmpose.structures.bbox import get_udp_warp_matrix

from mmbodyparse.fileio.masks import read_mask
from mmbodyparse.structures.classes import BODY_PARTS, IGNORE_INDEX

from .lsp import LSPDataset

_OUTSIDE_IMAGE = -1e4


@DATASETS.register_module()
class PartPoseDataset(BaseCocoStyleDataset):
    """A COCO keypoint file with LSP's joints, beside the directories `masks` and `person_ids`.

    `tools/dataset_converters/` writes this layout. An annotation also has `person_id`, its value
    in the id map; `absent_joints`, the indices of joints that are known to be out of view; and
    `box_is_person`, which is false if `bbox` is only the whole image.
    """

    METAINFO = LSPDataset.METAINFO

    def parse_data_info(self, raw_data_info: dict) -> dict | None:
        """Return the record of one annotation, with the paths of its image's label maps."""
        record = super().parse_data_info(raw_data_info)
        if record is None:
            return None
        annotation = record.pop("raw_ann_info")
        # `RandomWindow` marks labeled joints outside its window as absent.
        record["keypoints"][0, annotation["absent_joints"]] = _OUTSIDE_IMAGE
        record["keypoints_visible"][0, annotation["absent_joints"]] = 1
        root, name = Path(self.ann_file).parent, f"{Path(record['img_path']).stem}.png"
        return dict(
            record,
            box_is_person=annotation["box_is_person"],
            person_id=annotation["person_id"],
            mask_path=str(root / "masks" / name),
            person_ids_path=str(root / "person_ids" / name),
        )


@TRANSFORMS.register_module()
class GeneratePartTarget(BaseTransform):
    """Warps the masks as `RandomFlip`, `RandomWindow` and a UDP `TopdownAffine` warped the image.

    Reads `mask_path`, `person_ids_path` and `person_id`. Writes `part_targets` (1,2,h,w), which
    `PackPoseInputs` packs into `gt_instance_labels`: the class ids, and 1 or 0 for whether a body
    pixel is this person's. Both are 255 outside the window or without a mask, and the second also
    on background.

    Args:
        size: The width and height of the head's part maps.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Add the targets of one sample."""
        source = np.full((*results["img_shape"], 2), IGNORE_INDEX, np.uint8)
        if "mask_path" in results:
            labels = read_mask(results["mask_path"], len(BODY_PARTS))
            person_ids = read_mask(results["person_ids_path"], num_classes=256)
            maps = np.dstack([labels, person_ids])
            left, top, right, bottom = results["bbox"][0].astype(int)
            window = np.s_[top:bottom, left:right]
            source[window] = (np.fliplr(maps) if results.get("flip") else maps)[window]
        size, rotation = results["input_size"], results.get("bbox_rotation", [0])[0]
        matrix = get_udp_warp_matrix(
            results["input_center"], results["input_scale"], rotation, size
        )
        border = (IGNORE_INDEX, IGNORE_INDEX)
        crop = cv2.warpAffine(source, matrix, size, flags=cv2.INTER_NEAREST, borderValue=border)
        cells = cv2.resize(crop, self.size, interpolation=cv2.INTER_NEAREST_EXACT)
        labels, person_ids = cells[..., 0], cells[..., 1]
        is_body = (labels != 0) & (labels != IGNORE_INDEX)
        ownership = np.where(is_body, person_ids == results.get("person_id"), IGNORE_INDEX)
        results["part_targets"] = np.stack([labels, ownership.astype(np.uint8)])[None]
        table = results.get("label_mapping_table", PackPoseInputs.label_mapping_table)
        results["label_mapping_table"] = {**table, "part_targets": "part_targets"}
        return results
