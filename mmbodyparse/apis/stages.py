"""A visualization of the graph's stages."""

import cv2
import numpy as np
from PIL import Image

from mmbodyparse.graph import build_graph, compute_label_map
from mmbodyparse.inference.pipeline import reduce_image
from mmbodyparse.visualization.drawing import blend_labels, draw_poses, make_contact_sheet

from .parser import BodyParser


def draw_stages(parser: BodyParser, image: np.ndarray) -> Image.Image:
    """Draw the superpixels, skeletons, pose likelihoods, and the labels before and after.

    Args:
        parser: A parser with `refine=False`.
        image: (H,W,3) uint8 RGB.

    Returns:
        A contact sheet of six panels.
    """
    image = reduce_image(image, parser.working_area, parser.resolution)
    result = parser(image)
    graph = build_graph(
        image,
        result.probabilities,
        result.poses,
        part_maps=result.part_maps,
        bones=parser.bones,
        settings=parser.settings,
    )
    panels = []
    for index, name in ((0, "finest"), (-1, "coarsest")):
        layer = graph.superpixels.compute_layer(index).astype(np.float32)
        borders = cv2.morphologyEx(layer, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
        panels.append((f"superpixels, {name}", np.where(borders[..., None], np.uint8(255), image)))
    panels.append(("skeletons", draw_poses(image.copy(), result.poses, result.identities.tolist())))
    bone_colors = np.array(result.palette)[parser.bones.allowed_classes.argmax(axis=1)]
    likelihoods = graph.bone_likelihoods
    colors = (bone_colors[likelihoods.argmax(axis=0)] * likelihoods.max(axis=0)[:, None]).round()
    finest_layer = graph.superpixels.compute_layer(0)
    panels.append(("pose likelihoods", colors.astype(np.uint8)[finest_layer]))
    refined_labels = compute_label_map(graph.posterior())
    panels.append(("before", blend_labels(image, result.labels, result.palette)))
    panels.append(("after", blend_labels(image, refined_labels, result.palette)))
    return make_contact_sheet(panels, columns=3, side=512)
