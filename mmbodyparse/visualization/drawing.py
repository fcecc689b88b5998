"""Drawing with OpenCV, since Matplotlib's visualizers are too slow for video."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from mmbodyparse.structures.geometry import scale_size
from mmbodyparse.structures.poses import VISIBLE_JOINT_SCORE
from mmbodyparse.structures.skeletons import LSP_LINKS

Palette = Sequence[Sequence[int]]

_OPACITY = 0.55
_WHITE = (255, 255, 255)


def blend_labels(image: np.ndarray, labels: np.ndarray, palette: Palette) -> np.ndarray:
    """Tint every class but 0.

    Args:
        image: (H,W,3) uint8 RGB.
        labels: (H,W) uint8 class ids. Ids past the end of `palette` are tinted white.
        palette: The RGB color of each class id.

    Returns:
        A new (H,W,3) uint8 image.
    """
    canvas = image.copy()
    x, y, width, height = cv2.boundingRect(labels)
    if width:
        window = np.s_[y : y + height, x : x + width]
        color_map = np.full((256, 1, 3), 255, np.uint8)
        color_map[: len(palette), 0] = palette
        colors = cv2.applyColorMap(labels[window], color_map)
        cv2.addWeighted(image[window], 1 - _OPACITY, colors, _OPACITY, 0, colors)
        cv2.copyTo(colors, labels[window], canvas[window])
    return canvas


def draw_poses(canvas: np.ndarray, poses: np.ndarray, identities: Sequence[int]) -> np.ndarray:
    """Draw skeletons and their identities in place.

    Args:
        canvas: (H,W,3) uint8, C-contiguous.
        poses: (N,14,3) x, y and score in LSP order.
        identities: The N numbers to print.

    Returns:
        `canvas`.
    """
    thickness = max(round(np.sqrt(canvas.shape[0] * canvas.shape[1]) / 300), 1)
    links = np.array(LSP_LINKS)
    for pose, identity in zip(poses, identities, strict=True):
        points, is_visible = pose[:, :2].round().astype(np.int32), pose[:, 2] >= VISIBLE_JOINT_SCORE
        if not is_visible.any():
            continue
        lines = list(points[links[is_visible[links].all(axis=1)]])
        cv2.polylines(canvas, lines, False, _WHITE, thickness, cv2.LINE_AA)
        points = points[is_visible]
        for point in points.tolist():
            cv2.circle(canvas, point, 2 * thickness, _WHITE, -1, cv2.LINE_AA)
        origin = (points[points[:, 1].argmin()] + 4 * thickness).tolist()
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(canvas, str(identity), origin, font, 0.35 * thickness, _WHITE, thickness)
    return canvas


@lru_cache(maxsize=8)
def _render_captions(
    size: tuple[int, int], captions: tuple[str, ...], colors: tuple[tuple[int, ...], ...] = ()
) -> np.ndarray:
    """Return a strip (h,W,3) of wrapped `captions` for an image of `size` (H,W), with swatches."""
    from PIL import ImageDraw, ImageFont

    height, width = size
    font_size = max(min(width // 36, height // 24), 11)
    font, line_height = ImageFont.load_default(font_size), font_size * 3 // 2
    indent = font_size * 5 // 4 if colors else 0
    x, y = font_size // 2, font_size // 3
    positions: list[tuple[int, int]] = []
    for caption in captions:
        length = indent + int(font.getlength(caption)) + font_size * 2 // 3
        if x + length > width and positions:
            x, y = font_size // 2, y + line_height
        positions.append((x, y))
        x += length
    strip = Image.new("RGB", (width, y + line_height), "white")
    draw = ImageDraw.Draw(strip)
    for index, (caption, (x, y)) in enumerate(zip(captions, positions, strict=True)):
        if colors:
            draw.rectangle((x, y, x + font_size, y + font_size), colors[index])
        draw.text((x + indent, y), caption, "black", font)
    return np.asarray(strip)


def draw_legend(canvas: np.ndarray, classes: Sequence[str], palette: Palette) -> np.ndarray:
    """Draw the name and color of every class but 0 over the bottom of `canvas`, and return it."""
    colors = tuple(tuple(map(int, color)) for color in palette[1:])
    strip = _render_captions(canvas.shape[:2], tuple(classes[1:]), colors)[: len(canvas)]
    canvas[-len(strip) :] = strip
    return canvas


def draw_overlay(
    image: np.ndarray,
    labels: np.ndarray,
    palette: Palette,
    poses: np.ndarray,
    identities: Sequence[int],
) -> np.ndarray:
    """Return a copy of `image` after `blend_labels` and `draw_poses`, which give the shapes."""
    return draw_poses(blend_labels(image, labels, palette), poses, identities)


def make_contact_sheet(
    panels: Sequence[tuple[str, np.ndarray]], columns: int, side: int
) -> Image.Image:
    """Arrange captioned images in a grid.

    Args:
        panels: Pairs of a caption and an (H,W,3) uint8 image.
        columns: The number of panels in a row.
        side: The longer side of each image, in pixels.
    """
    cells = []
    for caption, image in panels:
        size = scale_size(image.shape[1::-1], side / max(image.shape[:2]))
        resized = np.asarray(Image.fromarray(image).resize(size))
        strip = _render_captions(resized.shape[:2], (caption,))
        cells.append(Image.fromarray(np.concatenate([resized, strip])))
    width, height = np.max([cell.size for cell in cells], axis=0) + 4
    sheet = Image.new("RGB", (columns * width, -(-len(cells) // columns) * height), "white")
    for index, cell in enumerate(cells):
        sheet.paste(cell, (index % columns * width, index // columns * height))
    return sheet
