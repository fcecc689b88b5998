"""Person id maps, and the targets that `PersonDetectionHead` learns from them."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmengine.structures import PixelData
from mmseg.datasets.transforms import PackSegInputs
from mmseg.registry import TRANSFORMS
from scipy import ndimage

from mmbodyparse.fileio.masks import read_mask
from mmbodyparse.structures.classes import IGNORE_INDEX

_BACKGROUND_WEIGHT = 0.25
_CENTER_SIGMA = 0.3  # as a fraction of the box's width and height


@TRANSFORMS.register_module()
class LoadPersonIds(BaseTransform):
    """Loads `gt_person_ids` (H,W): 0 for nobody, 1 to 254 for people, 255 for unknown.

    Reads `seg_map_path`; extends `seg_fields`.

    Args:
        directory_name: The directory of the id maps, beside the masks' directory. Each map has
            its mask's file name. CIHP's is "Human_ids".
    """

    def __init__(self, directory_name: str = "person_ids") -> None:
        self.directory_name = directory_name

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Read the id map of one sample."""
        mask_path = Path(results["seg_map_path"])
        path = mask_path.parent.with_name(self.directory_name) / mask_path.name
        results["gt_person_ids"] = read_mask(path, num_classes=256)
        results["seg_fields"].append("gt_person_ids")
        return results


def compute_person_targets(person_ids: np.ndarray, stride: int) -> np.ndarray:
    """Assign each grid cell to the person at its center.

    Args:
        person_ids: (H,W) uint8, as `LoadPersonIds` gives it.
        stride: The side of a cell, in pixels.

    Returns:
        (6,h,w) float32: the person's box as fractions of the image; the centerness, a Gaussian
        around the person's centroid that peaks at 1; and the cell's loss weight. A person's total
        weight grows with the square root of their area, and unknown cells have none.
    """
    height, width = person_ids.shape
    grid_size = np.array([-(-width // stride), -(-height // stride)])
    cells = cv2.resize(person_ids, grid_size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
    targets = np.zeros((6, *cells.shape), np.float32)
    targets[5] = _BACKGROUND_WEIGHT * (cells == 0)
    extents = ndimage.find_objects(person_ids, IGNORE_INDEX - 1)
    for person_id in np.unique(cells[(cells != 0) & (cells != IGNORE_INDEX)]):
        y, x = extents[person_id - 1]
        box = np.array([x.start / width, y.start / height, x.stop / width, y.stop / height])
        rows, columns = np.nonzero(cells == person_id)
        points = np.column_stack([columns, rows]) / grid_size
        offsets = (points - points.mean(axis=0)) / (_CENTER_SIGMA * (box[2:] - box[:2]))
        exponents = (offsets**2).sum(axis=1) / 2
        centerness = np.exp(exponents.min() - exponents)
        targets[:4, rows, columns] = box[:, None]
        targets[4, rows, columns] = centerness
        targets[5, rows, columns] = centerness.sum() ** -0.5
    return targets


@TRANSFORMS.register_module()
class PackPersonInputs(PackSegInputs):
    """`PackSegInputs` that also packs `compute_person_targets` of `gt_person_ids` as `gt_people`.

    The images must already have the training size, since the targets are not padded.

    Args:
        stride: The stride of `PersonDetectionHead`'s grid.
        **kwargs: As for `PackSegInputs`.
    """

    def __init__(self, stride: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stride = stride

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        """Pack one sample."""
        packed = super().transform(results)
        targets = compute_person_targets(
            np.ascontiguousarray(results["gt_person_ids"]), self.stride
        )
        packed["data_samples"].gt_people = PixelData(data=torch.from_numpy(targets))
        return packed
