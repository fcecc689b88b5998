"""The three stages of parsing: segment, find people, refine. Imports neither torch nor OpenMMLab.

The stages take batches of working images (see `reduce_image`) and return coordinates in them.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mmbodyparse import graph
from mmbodyparse.structures.geometry import scale_size
from mmbodyparse.structures.skeletons import convert_to_lsp

from .detection import DetectionSettings, detect_people
from .dithering import dither_uniform_regions
from .interfaces import Parser, PoseModel, PoseOutputs, Segmentation
from .people import People, select_people
from .streaming import group_into_batches
from .tiling import Tile, merge_tiles, plan_default_tiles, plan_tiles

MIN_WORKING_PIXELS = 250_000  # the graph's settings were selected on images of up to this size
MAX_WORKING_PIXELS = 1_000_000
_MIN_CROP_SIDE = 256  # a smaller crop is taken from the original image
_MAX_CROP_SIDE = 384  # a larger crop is reduced first, since the affine warp would alias
_MIN_TILE_SIDE = 32  # the stride of most backbones
_PART_MAP_SIDE = 64


def get_batch_size(device: str) -> int:
    """Return the number of images in a batch on `device`. Batches gain nothing on a CPU."""
    return 1 if device == "cpu" else 8


def _resize_image(image: np.ndarray, scale_factor: float, minimum: int = 1) -> np.ndarray:
    size = scale_size(image.shape[1::-1], scale_factor, minimum)
    interpolation = cv2.INTER_AREA if scale_factor < 1 else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=interpolation)


def compute_working_area(parser: Parser) -> int:
    """Return the pixel count of a working image: twice the input area of `parser`.

    A larger one takes longer in every later stage, and the network's output has no more detail.
    """
    side = math.isqrt(MAX_WORKING_PIXELS)
    input_area = parser.compute_input_area(np.zeros((side, side, 3), np.uint8))
    return max(2 * input_area, MIN_WORKING_PIXELS)


def reduce_image(image: np.ndarray, working_area: int, resolution: int | None = None) -> np.ndarray:
    """Return the working image, at whose size people are found and the graph is solved.

    Args:
        image: RGB uint8 (H,W,3).
        working_area: From `compute_working_area`. A panorama gets it for each of its tiles.
        resolution: If given, the longer side is not reduced below this.

    Returns:
        `image`, or a copy reduced to `working_area`, and to at most `MAX_WORKING_PIXELS`.
    """
    height, width = image.shape[:2]
    area = min(working_area * len(plan_default_tiles((height, width))), MAX_WORKING_PIXELS)
    scale_factor = (area / (height * width)) ** 0.5
    scale_factor = max(scale_factor, (resolution or 0) / max(height, width))
    return image if scale_factor >= 1 else _resize_image(image, scale_factor)


def _plan_image(parser: Parser, image: np.ndarray, resolution: int | None) -> list[Tile]:
    size = image.shape[0], image.shape[1]
    tiles = plan_default_tiles(size)
    if resolution is None:
        return tiles
    input_area = parser.compute_input_area(image[: tiles[0].y1, : tiles[0].x1])
    return plan_tiles(size, resolution, input_area)


def _segment_tiles(
    parser: Parser, image: np.ndarray, tiles: list[Tile]
) -> Iterator[tuple[Tile, Segmentation]]:
    for scale_factor, view in itertools.groupby(tiles, lambda tile: tile.scale_factor):
        for batch in group_into_batches(view, get_batch_size(parser.device)):
            crops = [image[tile.y0 : tile.y1, tile.x0 : tile.x1] for tile in batch]
            if scale_factor is not None:
                crops = [_resize_image(crop, scale_factor, _MIN_TILE_SIDE) for crop in crops]
            yield from zip(batch, parser(crops, resize=scale_factor is None), strict=True)


def segment_images(
    parser: Parser, images: Sequence[np.ndarray], resolution: int | None = None
) -> list[Segmentation]:
    """Run `parser` on each image, in tiles where it is a panorama or `resolution` is high.

    Args:
        parser: The segmentation model.
        images: RGB uint8 (H,W,3), of any sizes.
        resolution: The longer side at which to parse; by default the model's own input size.

    Returns:
        One segmentation for each image, at its size.
    """
    images = list(map(dither_uniform_regions, images))
    plans = [_plan_image(parser, image, resolution) for image in images]
    is_whole = [resolution is None and len(tiles) == 1 for tiles in plans]
    whole_outputs = iter(parser(list(itertools.compress(images, is_whole))))
    return [
        next(whole_outputs)
        if whole
        else merge_tiles(image.shape[:2], _segment_tiles(parser, image, tiles))
        for image, tiles, whole in zip(images, plans, is_whole, strict=True)
    ]


def _compute_sampling_matrices(
    starts: np.ndarray, ends: np.ndarray, lengths: np.ndarray, cell_count: int
) -> np.ndarray:
    """Return (N,_PART_MAP_SIDE,cell_count) linear interpolation weights along one axis.

    They map `cell_count` cells that tile [start, end] to cells that tile [0, length].
    """
    centers = (np.arange(_PART_MAP_SIDE) + 0.5) / _PART_MAP_SIDE * lengths[:, None]
    positions = (centers - starts[:, None]) / (ends - starts)[:, None] * cell_count - 0.5
    distances = np.abs(positions.clip(0, cell_count - 1)[..., None] - np.arange(cell_count))
    return (1 - distances).clip(0).astype(np.float32)


def _remove_padding(logits: np.ndarray, input_boxes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Resample (N,C,h,w) maps that tile `input_boxes` to maps that tile crops of `sizes` (W,H)."""
    x0, y0, x1, y1 = input_boxes.T
    rows = _compute_sampling_matrices(y0, y1, sizes[:, 1], logits.shape[2])
    columns = _compute_sampling_matrices(x0, x1, sizes[:, 0], logits.shape[3])
    return rows[:, None] @ logits @ columns[:, None].mT


def _crop_person(image: np.ndarray, box: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Crop `box` from `image` or, if that has too few pixels, from the larger `original`."""
    if (box[2:] - box[:2]).max() < _MIN_CROP_SIDE:
        scale_factors = np.divide(original.shape[1::-1], image.shape[1::-1])
        image, box = original, (box * np.tile(scale_factors, 2)).round().astype(int)
    x0, y0, x1, y1 = box
    return _resize_image(image[y0:y1, x0:x1], min(_MAX_CROP_SIDE / max(x1 - x0, y1 - y0), 1))


def estimate_poses(
    pose_model: PoseModel,
    images: Sequence[np.ndarray],
    crop_boxes: np.ndarray,
    originals: Sequence[np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Run `pose_model` on N >= 1 crops, in batches.

    Args:
        pose_model: The top-down model.
        images: For each crop, the RGB uint8 image (H,W,3) that contains it.
        crop_boxes: (N,4) integer xyxy boxes inside their images.
        originals: For each crop, the image from which `reduce_image` made that of `images`.

    Returns:
        Poses (N,14,3) in LSP order and image coordinates, part probabilities (N,C,64,64) and
        ownership logits (N,64,64). The maps tile `crop_boxes`, or are None if the model has none.
    """
    crops = list(map(_crop_person, images, crop_boxes, originals or images, strict=True))
    batches = map(pose_model, group_into_batches(crops, 4 * get_batch_size(pose_model.device)))
    fields = zip(*batches, strict=True)
    outputs = PoseOutputs._make(None if f[0] is None else np.concatenate(f) for f in fields)
    sizes = np.array([crop.shape[1::-1] for crop in crops])
    scale_factors = (crop_boxes[:, 2:] - crop_boxes[:, :2]) / sizes
    keypoints = np.nan_to_num(outputs.keypoints)
    origins = crop_boxes[:, :2] + (scale_factors - 1) / 2  # the centers of the crops' first pixels
    keypoints[..., :2] = keypoints[..., :2] * scale_factors[:, None] + origins[:, None]
    parts = ownership = None
    if outputs.part_logits is not None:
        logits = _remove_padding(outputs.part_logits, outputs.input_boxes, sizes)
        parts = np.exp(logits - logits.max(axis=1, keepdims=True))  # importing SciPy takes 0.25 s
        parts /= parts.sum(axis=1, keepdims=True)
    if outputs.ownership_logits is not None:
        ownership = _remove_padding(outputs.ownership_logits, outputs.input_boxes, sizes)[:, 0]
    return convert_to_lsp(keypoints, pose_model.joints).astype(np.float32), parts, ownership


def find_people(
    pose_model: PoseModel,
    images: Sequence[np.ndarray],
    segmentations: Sequence[Segmentation],
    bones: graph.BoneTable,
    settings: DetectionSettings | None = None,
    originals: Sequence[np.ndarray] | None = None,
) -> list[People]:
    """Detect the people of all images, estimate their poses together, and remove duplicates.

    Args:
        pose_model: The top-down model.
        images: RGB uint8 (H,W,3).
        segmentations: The parser's output for each image.
        bones: The bone table of the parser's classes.
        settings: The thresholds of person detection.
        originals: The images before `reduce_image`, which have more detail of small people.

    Returns:
        The people of each image.
    """
    settings = settings or DetectionSettings()
    labels = [graph.compute_label_map(output.probabilities) for output in segmentations]
    detections = [
        detect_people(label_map, image.shape[:2], bones, output.candidates, settings)
        for image, label_map, output in zip(images, labels, segmentations, strict=True)
    ]
    counts = [len(image_detections.crop_boxes) for image_detections in detections]
    estimates: tuple[np.ndarray | None, ...] = np.zeros((0, 14, 3), np.float32), None, None
    if any(counts):
        image_indices = np.repeat(range(len(images)), counts)
        estimates = estimate_poses(
            pose_model,
            [images[index] for index in image_indices],
            np.concatenate([image_detections.crop_boxes for image_detections in detections]),
            [(originals or images)[index] for index in image_indices],
        )
    people = []
    for index, (start, end) in enumerate(itertools.pairwise(np.cumsum([0, *counts]))):
        poses, parts, ownership = (None if rows is None else rows[start:end] for rows in estimates)
        assert poses is not None
        context = labels[index], images[index].shape[:2], bones, settings
        if start == end:  # as if no other image were in the batch
            parts = ownership = None
        people.append(select_people(detections[index], poses, parts, ownership, *context))
    return people


def refine_probabilities(
    image: np.ndarray,
    probabilities: np.ndarray,
    people: People,
    bones: graph.BoneTable,
    settings: graph.Settings,
) -> np.ndarray:
    """Refine `probabilities` (C,H,W) by the graph, with the poses and part maps of `people`."""
    return graph.refine(
        image,
        probabilities,
        people.poses,
        part_maps=people.part_maps,
        bones=bones,
        settings=settings,
    )
