"""Reads masks as class ids, and rejects files whose ids are lost or ambiguous."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import IGNORE_INDEX

from .images import get_orientation, open_image
from .label_arrays import ARRAY_SUFFIXES, read_label_array

_LOSSLESS_FORMATS = ("PNG", "BMP", "GIF", "TIFF", "WEBP")
_LOSSY_TIFF_COMPRESSIONS = ("jpeg", "tiff_jpeg", "webp")
_SUPPORTED_MODES = re.compile(r"1|LA?|PA?|RGBA?|I(;16.*)?|F")
# Pillow rescales or inverts these: 15- and 16-bit color, 2- and 4-bit gray, and WhiteIsZero.
_RESCALED_RAW_MODES = re.compile(r"(LA|RGB|BGR)\w?;1[56].*|L;[24I].*")
_WEBP_HEADER_SIZE = 12


def _is_lossless(image: Any, path: str | Path) -> bool:
    if image.format != "WEBP":
        compression = image.info.get("compression")
        return image.format in _LOSSLESS_FORMATS and compression not in _LOSSY_TIFF_COMPRESSIONS
    data, offset = Path(path).read_bytes(), _WEBP_HEADER_SIZE
    while (chunk_type := data[offset : offset + 4]) not in (b"VP8L", b"VP8 ", b""):
        chunk_size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + chunk_size + chunk_size % 2
    return chunk_type == b"VP8L"


def _is_rescaled(image: Any) -> bool:
    """Return whether decoding would change the stored values. Call it before `load`."""
    if image.format == "TIFF" and image.mode in ("RGB", "RGBA", "LA"):
        return max(image.tag_v2[ExifTags.Base.BitsPerSample]) != 8
    arguments = image.tile[0].args if image.tile else ""
    raw_mode = arguments if isinstance(arguments, str) else str(arguments[0])
    return _RESCALED_RAW_MODES.fullmatch(raw_mode) is not None


def decode_mask_image(path: str | Path) -> Image.Image:
    """Decode an image that must be lossless, upright and a single page, with unscaled values."""
    with open_image(path) as image:
        image.verify()  # decoding alone skips a PNG's checksums
    with open_image(path) as image:
        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path}: the mask has several pages or frames; save one per file.")
        if not _is_lossless(image, path):
            raise InputError(
                f"{path}: this {image.format} mask may be lossy, which changes class ids; "
                "export the original mask as PNG."
            )
        if not _SUPPORTED_MODES.fullmatch(image.mode) or _is_rescaled(image):
            raise InputError(
                f"{path}: the mask's bit depth or color space is ambiguous; save it with 8 bits "
                "per channel, or as 16-bit grayscale."
            )
        if get_orientation(image) != 1:
            raise InputError(f"{path}: the mask has an EXIF rotation; save it upright.")
        image.load()
        return image.copy()


def validate_transparency(image: Image.Image, labels: np.ndarray, path: str | Path) -> None:
    """Raise `InputError` unless the mask is opaque, or transparent exactly where `labels` is 0."""
    if not image.has_transparency_data:
        return
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    if alpha.min() < 255 and not np.array_equal(alpha, (labels != 0) * np.uint8(255)):
        raise InputError(
            f"{path}: the mask's transparency disagrees with its pixel values, so the classes "
            "are ambiguous; save it without an alpha channel."
        )


def _list_ids(labels: np.ndarray) -> np.ndarray:
    if labels.dtype == np.uint8:
        return np.flatnonzero(Image.fromarray(labels).histogram())  # faster than np.bincount
    return np.unique(labels)


def _read_palette_ids(image: Image.Image, num_classes: int) -> np.ndarray:
    """Return the palette indices, or the gray levels if an optimizer has indexed gray ids."""
    indices = np.asarray(image)
    colors = np.resize(np.array(image.getpalette() or [0], np.uint8), (256, 3))
    used_colors = colors[_list_ids(indices)]
    levels = used_colors[:, 0].tolist()
    class_levels = set(levels) - {0, IGNORE_INDEX}
    is_gray = (used_colors == used_colors[:, :1]).all() and len(set(levels)) == len(levels)
    if is_gray and class_levels and max(class_levels) < num_classes:
        return colors[indices, 0]
    return indices


def _read_labels(path: str | Path, num_classes: int) -> tuple[np.ndarray, bool]:
    """Return the stored values (H, W), and whether the file has a palette."""
    if Path(path).suffix.lower() in ARRAY_SUFFIXES:
        return read_label_array(path), False
    image = decode_mask_image(path)
    if image.mode == "P":
        return _read_palette_ids(image, num_classes), True
    labels = np.asarray(image)
    if labels.ndim == 3:
        if image.mode.startswith("RGB") and (labels[..., 1:3] != labels[..., :1]).any():
            raise InputError(
                f"{path}: a color mask, not class ids; use `mmbodyparse convert --palette`."
            )
        labels = labels[..., 0]
    validate_transparency(image, labels, path)
    return labels, False


def read_label_map(path: str | Path) -> np.ndarray:
    """Read a map of non-negative integer ids, such as instance ids, as int32 (H, W)."""
    labels, _ = _read_labels(path, IGNORE_INDEX)
    ids = _list_ids(labels).astype(float)
    if not ((ids >= 0) & (ids < 2**31) & (ids == ids.round())).all():
        raise InputError(f"{path}: the values are not non-negative integer ids.")
    return labels.astype(np.int32)


def read_mask(path: str | Path, num_classes: int, ignore_index: int = IGNORE_INDEX) -> np.ndarray:
    """Read and validate a mask of class ids.

    Args:
        path: A lossless image (1-bit, 8- or 16-bit grayscale, palette, or gray saved as RGB), or
            a file for `read_label_array`.
        num_classes: Valid ids are below this.
        ignore_index: One more valid id.

    Returns:
        Class ids (H, W) uint8.

    Raises:
        InputError: The file is corrupt, lossy, ambiguous, or has other ids.
    """
    labels, has_palette = _read_labels(path, num_classes)
    ids = _list_ids(labels)
    if ids.tolist() == [0, 255] and not has_palette and num_classes <= 255:
        raise InputError(
            f"{path}: a 0/255 mask. 255 is the ignore index, so give the foreground a class id, "
            "for example with `mmbodyparse convert --palette`."
        )
    invalid_ids = ids[~np.isin(ids, [*range(num_classes), ignore_index])]
    if invalid_ids.size:
        raise InputError(
            f"{path}: ids {invalid_ids[:8].tolist()} are out of range for {num_classes} classes "
            f"(0 to {num_classes - 1}, or {ignore_index} to ignore)."
        )
    return labels.astype(np.uint8)


def read_upright_size(image_path: str | Path) -> tuple[tuple[int, int], int]:
    """Return the (width, height) that `read_image` would give, and the EXIF orientation."""
    with open_image(image_path) as image:
        width, height = image.size
        orientation = get_orientation(image)
        if image.format == "TIFF":  # `size` already accounts for some orientations
            tags = image.tag_v2  # type: ignore[attr-defined]
            width, height = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
    return (height, width) if orientation >= 5 else (width, height), orientation


def read_paired_mask(
    image_path: str | Path,
    mask_path: str | Path,
    num_classes: int,
    ignore_index: int = IGNORE_INDEX,
) -> np.ndarray:
    """Call `read_mask`, and verify that the mask is aligned with the upright image."""
    mask = read_mask(mask_path, num_classes, ignore_index)
    mask_size = mask.shape[::-1]
    image_size, orientation = read_upright_size(image_path)
    # A mask of the stored size may have been drawn on the unrotated pixels.
    if orientation != 1 and mask_size == (image_size[::-1] if orientation >= 5 else image_size):
        raise InputError(
            f"{image_path}: its EXIF rotation ({orientation}) may disagree with {mask_path}, "
            "which has the size of the unrotated pixels. Save both upright, with no EXIF rotation."
        )
    if mask_size != image_size:
        raise InputError(
            f"{mask_path}: size mismatch: the mask is {mask_size[0]}x{mask_size[1]} "
            f"and {image_path} is {image_size[0]}x{image_size[1]}."
        )
    return mask
