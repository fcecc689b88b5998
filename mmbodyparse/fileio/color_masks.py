"""Converts color masks to class ids."""

from pathlib import Path

import numpy as np

from mmbodyparse.errors import InputError

from .masks import decode_mask_image, validate_transparency
from .palettes import Palette

_TOLERANCE = 8  # color profiles shift each channel by a few levels
_MAX_COLORS = 65_536


def _match_colors(colors: np.ndarray, palette: Palette, path: str | Path) -> np.ndarray:
    """Return the class ids (N,) of a mask's distinct RGB colors (N, 3)."""
    palette_colors = np.array(list(palette), np.int16)
    class_ids = np.array(list(palette.values()), np.uint8)
    distances = np.abs(colors[:, None] - palette_colors).max(axis=2)
    labels, nearest_distances = class_ids[distances.argmin(axis=1)], distances.min(axis=1)
    is_inexact = nearest_distances > 0
    # The tolerance would merge small ids into the class whose color is black.
    if is_inexact.any() and ((colors == colors[:, :1]).all() or colors.max() <= _TOLERANCE):
        raise InputError(
            f"{path}: the values {colors[is_inexact][:4].tolist()} are not in the palette, and "
            "look like class ids. A mask of ids needs no conversion."
        )
    if (is_unknown := nearest_distances > _TOLERANCE).any():
        unknown_colors = colors[is_unknown][:4].tolist()
        raise InputError(f"{path}: the colors {unknown_colors} are not in the palette.")
    is_near_other_class = ((distances <= _TOLERANCE) & (class_ids != labels[:, None])).any(axis=1)
    if (is_ambiguous := is_inexact & is_near_other_class).any():
        ambiguous_colors = colors[is_ambiguous][:4].tolist()
        raise InputError(f"{path}: the colors {ambiguous_colors} are near several palette colors.")
    return labels


def read_color_mask(path: str | Path, palette: Palette) -> np.ndarray:
    """Read a color mask as class ids.

    Args:
        path: A lossless, upright image.
        palette: The class id of each color. A pixel may differ by 8 levels per channel.

    Returns:
        Class ids (H, W) uint8.

    Raises:
        InputError: A color is unknown or ambiguous, or transparency hides a color.
    """
    image = decode_mask_image(path)
    if image.mode.startswith(("I", "F")):
        raise InputError(f"{path}: 16- or 32-bit grayscale holds class ids, not colors.")
    rgba_image = image.convert("RGBA")
    rgb_image = rgba_image.convert("RGB")
    color_counts = rgb_image.getcolors(_MAX_COLORS)
    if color_counts is None:
        raise InputError(f"{path}: not a mask, since it has over {_MAX_COLORS:,} colors.")
    colors = np.array([color for _, color in color_counts], np.int16)
    # Little-endian RGBA pixels, without their alpha byte, index a table of all 24-bit colors.
    lookup_table = np.zeros(1 << 24, np.uint8)
    lookup_table[colors @ (1, 1 << 8, 1 << 16)] = _match_colors(colors, palette, path)
    labels = lookup_table[np.asarray(rgba_image).view("<u4")[..., 0] & 0xFFFFFF]
    validate_transparency(image, labels, path)
    return labels
