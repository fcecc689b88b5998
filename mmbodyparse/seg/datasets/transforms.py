"""Loading, flipping and resizing transforms, and functions that edit pipeline configs."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from mmseg.datasets.transforms import LoadAnnotations, RandomFlip, Resize
from mmseg.registry import TRANSFORMS

from mmbodyparse.config import iterate_dicts, replace_image_loaders
from mmbodyparse.errors import InputError
from mmbodyparse.fileio.masks import read_paired_mask
from mmbodyparse.structures.classes import IGNORE_INDEX
from mmbodyparse.structures.resizing import resize_to_area


@TRANSFORMS.register_module()
class LoadPartMask(LoadAnnotations):
    """`LoadAnnotations` that validates the mask against the classes and the image.

    Reads `img_path` and `seg_map_path`, and if present `num_mask_classes`, `ignore_index`,
    `reduce_zero_label` and `label_map`. Writes `gt_seg_map` (H, W) and `seg_fields`. Results with
    no `seg_map_path`, as in MMSeg's inference API, pass through.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if "seg_map_path" not in results:
            return results
        reduce_zero_label = bool(results.get("reduce_zero_label"))
        if self.reduce_zero_label not in (None, reduce_zero_label):
            raise InputError("Set reduce_zero_label on the dataset, not on the transform.")
        mask = read_paired_mask(
            results["img_path"],
            results["seg_map_path"],
            results.get("num_mask_classes", IGNORE_INDEX),
            results.get("ignore_index", IGNORE_INDEX),
        )
        lookup_table = np.arange(256, dtype=np.uint8)
        if reduce_zero_label:
            lookup_table[:IGNORE_INDEX] -= 1  # 0 wraps around to the ignore index
        for stored_id, class_id in (results.get("label_map") or {}).items():
            lookup_table[stored_id + reduce_zero_label] = class_id
        results["gt_seg_map"] = cv2.LUT(mask, lookup_table)
        results.setdefault("seg_fields", []).append("gt_seg_map")
        return results


@TRANSFORMS.register_module()
class RandomPartFlip(RandomFlip):
    """`RandomFlip` whose `swap_seg_labels` defaults to the dataset's `flip_pairs`."""

    def _flip(self, results: dict[str, Any]) -> None:
        pairs = results.get("flip_pairs") if self.swap_seg_labels is None else self.swap_seg_labels
        # A diagonal flip is a rotation by 180 degrees, which preserves left and right.
        if results["flip_direction"] == "diagonal":
            pairs = None
        RandomFlip(prob=1.0, swap_seg_labels=pairs or None)._flip(results)


@TRANSFORMS.register_module()
class ResizeToArea(Resize):
    """Resizes an image to a pixel count, so that its cost hardly depends on its aspect ratio.

    Args:
        area: The target pixel count; see `compute_area_scale`.
        max_zoom: Upper bound of the scale factor.
    """

    def __init__(self, area: int, max_zoom: float = 2.5) -> None:
        super().__init__(scale=(1, 1))
        self.area, self.max_zoom = area, max_zoom

    def _resize_img(self, results: dict[str, Any]) -> None:
        input_height, input_width = results["img"].shape[:2]
        results["img"] = resize_to_area(results["img"], self.area, self.max_zoom)
        height, width = results["img_shape"] = results["img"].shape[:2]
        results["scale"] = width, height
        results["scale_factor"] = width / input_width, height / input_height
        results["keep_ratio"] = self.keep_ratio


def _find_transforms(config: Any, transform_class: type) -> Iterator[dict[str, Any]]:
    """Yield the dicts in a config tree that build exactly `transform_class`."""
    for node in iterate_dicts(config):
        node_type = node.get("type")
        if (
            TRANSFORMS.get(node_type) if isinstance(node_type, str) else node_type
        ) is transform_class:
            yield node


def replace_stock_transforms(pipeline: Sequence) -> None:
    """Replace MMSeg's image loader, mask loader and flip by this module's, in place."""
    replace_image_loaders(pipeline)
    for transform in _find_transforms(pipeline, LoadAnnotations):
        transform["type"] = LoadPartMask
    for transform in _find_transforms(pipeline, RandomFlip):
        transform["type"] = RandomPartFlip


def find_swap_labels(config: Any) -> list[tuple[int, int]] | None:
    """Return the first `swap_seg_labels` in a config tree, or None if no transform sets it."""
    values = (node.get("swap_seg_labels") for node in iterate_dicts(config))
    return next((pairs for pairs in values if pairs is not None), None)
