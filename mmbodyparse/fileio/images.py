"""The image decoder of training and inference, and the image encoder."""

import io
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from mmbodyparse.errors import InputError

MAX_PIXELS = 120_000_000
MAX_JPEG_SIDE = 65_500
# Raster formats only: Pillow would run Ghostscript on an EPS file, and claims MPEG video.
_PILLOW_FORMATS = (
    "JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000", "QOI", "PSD", "ICO",
    "PCX", "SGI", "SUN", "DDS", "TGA",
)  # fmt: skip
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

EncodedImage = str | os.PathLike | bytes | bytearray | memoryview | IO[bytes]
ImageLike = EncodedImage | Image.Image | np.ndarray


class UnknownFormatError(InputError):
    """The content is in no supported image format."""


def check_size(width: int, height: int, name: object) -> None:
    """Raise `InputError`, naming `name`, unless there are 1 to `MAX_PIXELS` pixels."""
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(
            f"{name}: {width}x{height} pixels is outside the limit of {MAX_PIXELS:,} pixels."
        )


def _get_source_name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    return str(getattr(source, "name", None) or f"<{type(source).__name__}>")


def _identify_image(file: IO[bytes], name: str) -> Image.Image:
    try:
        return Image.open(file, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        import pi_heif

        file.seek(0)
        if pi_heif.get_file_mimetype(file).startswith("image/hei"):
            return pi_heif.HeifImageFile(file)  # not registered, since that changes Image.open
        raise UnknownFormatError(f"{name}: cannot be read as an image (unknown format).") from None


@contextmanager
def open_image(source: EncodedImage, name: str | None = None) -> Iterator[Image.Image]:
    """Identify an image by its content, and yield it before its pixels are decoded.

    Args:
        source: A path, encoded bytes, or a binary file object, read from its current position.
        name: Names `source` in errors; by default its path.

    Raises:
        InputError: The image is unreadable or over `MAX_PIXELS`. Exceptions raised in the block
            are converted too, since Pillow decodes lazily.
    """
    name = name or _get_source_name(source)
    try:
        with ExitStack() as stack:
            file: IO[bytes]
            if isinstance(source, str | os.PathLike):
                file = stack.enter_context(open(source, "rb"))
                file = file if file.seekable() else io.BytesIO(file.read())
            elif isinstance(source, bytes | bytearray | memoryview):
                file = io.BytesIO(source)
            elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
                file = io.BytesIO(source.read())
            else:
                raise InputError(
                    "An image must be a path, bytes, a binary file object, a PIL image or a uint8 "
                    f"array; got {type(source).__name__}."
                )
            image = stack.enter_context(_identify_image(file, name))
            check_size(*image.size, name)
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{name}: over the limit of {MAX_PIXELS:,} pixels.") from error
    except Exception as error:  # Pillow's decoders raise many types
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{name}: cannot be read as an image ({reason}).") from error


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF or XMP orientation, 1 to 8. Corrupt metadata counts as 1, upright."""
    with suppress(SyntaxError, ValueError, TypeError):
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        if orientation in _TRANSPOSE_BY_ORIENTATION:
            return int(orientation)
    return 1


def is_animation(image: Image.Image) -> bool:
    """Return whether `image` is an animated GIF, WebP, PNG or AVIF."""
    return image.format in ("GIF", "WEBP", "PNG", "AVIF") and getattr(image, "is_animated", False)


def _check_tiff_pages(image: Any, name: str) -> None:
    """Raise `InputError` unless the first page is the only one that is no thumbnail or mask."""
    is_full_page = [
        not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101
        for _ in ImageSequence.Iterator(image)  # seeks to each page
    ]
    image.seek(0)
    if not is_full_page[0]:
        raise InputError(f"{name}: only its thumbnail can be read; export camera RAW as JPEG.")
    if any(is_full_page[1:]):
        raise InputError(f"{name}: a TIFF with several pages; save each page as a file.")


def _reduce_bit_depth(image: Image.Image, name: str) -> Image.Image:
    """Scale 12-bit, 16-bit or float grayscale to 8 bits; Pillow would clip it at 255."""
    tags = getattr(image, "tag_v2", {})
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    minimum, maximum = values.min(), values.max()
    # Integers that would all become black were stored with an unknown white level.
    if white > 65535 or not 0 <= minimum <= maximum <= white or 0 < maximum <= white // 257:
        raise InputError(
            f"{name}: the white level of {values.dtype} values from {minimum} to {maximum} is "
            "ambiguous; save the image with 8 bits, or with the full range of 16 bits."
        )
    gray = (values * np.float32(255 / white)).round().astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # WhiteIsZero
        gray = 255 - gray
    if "transparency" in image.info:
        gray[values == image.info["transparency"]] = 255
    return Image.fromarray(gray)


def convert_to_rgb(image: Image.Image, name: str) -> np.ndarray:
    """Return the current frame of `image` as upright (H,W,3) uint8, composited over white."""
    check_size(*image.size, name)
    image.load()  # applies and removes the orientation of a TIFF
    orientation = get_orientation(image)
    if image.mode.startswith("I") or image.mode == "F":
        image = _reduce_bit_depth(image, name)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if orientation != 1:
        image = image.transpose(_TRANSPOSE_BY_ORIENTATION[orientation])
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_image(source: ImageLike, name: str | None = None) -> np.ndarray:
    """Decode a still image. Thread-safe; the format is recognized by content.

    EXIF, TIFF and XMP orientation is applied, and transparency is composited over white.

    Args:
        source: A path, encoded bytes, a binary file object, a PIL image, or a uint8 array:
            grayscale (H,W), RGB (H,W,3) or RGBA (H,W,4).
        name: Names `source` in errors; by default its path.

    Returns:
        (H,W,3) uint8 RGB, C-contiguous. A contiguous RGB array is returned without a copy.

    Raises:
        InputError: `source` has another type, is corrupt, has several frames or pages, or has
            more than `MAX_PIXELS` pixels.
    """
    name = name or _get_source_name(source)
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise InputError(
                f"An image array must be RGB uint8 (H,W,3); got {source.dtype} {source.shape}."
            )
        check_size(source.shape[1], source.shape[0], name)
        if source.shape[2:] == (3,):
            return np.ascontiguousarray(source)
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        try:
            return convert_to_rgb(source, name)
        except InputError:
            raise
        except Exception as error:  # a lazily loaded image may be truncated or closed
            raise InputError(f"{name}: cannot be read as an image ({error}).") from error
    with open_image(source, name) as image:
        if is_animation(image):
            raise InputError(f"{name}: an animation, not a still image; read it as a video.")
        if image.format == "TIFF":
            _check_tiff_pages(image, name)
        return convert_to_rgb(image, name)


def encode_image(image: Image.Image | np.ndarray, suffix: str) -> bytes:
    """Encode a PIL image or an RGB array as PNG (`suffix` ".png") or JPEG (".jpg", ".jpeg")."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    encoded = io.BytesIO()
    if suffix.lower() == ".png":
        # Run-length matching encodes ids three times as fast, into a third of the size.
        strategy = zlib.Z_DEFAULT_STRATEGY if image.mode == "RGB" else zlib.Z_RLE
        image.save(encoded, "PNG", compress_level=1, compress_type=strategy)
    elif suffix.lower() in (".jpg", ".jpeg"):
        image.save(encoded, "JPEG", quality=90)
    else:
        raise InputError(f"The suffix of an output image must be .png or .jpg; got {suffix!r}.")
    return encoded.getvalue()


def encode_label_map(labels: np.ndarray, palette: Sequence[Sequence[int]] | np.ndarray) -> bytes:
    """Encode (H,W) uint8 ids as an 8-bit palette PNG; ids past the RGB `palette` are white."""
    image = Image.fromarray(labels)
    # With fewer than 256 entries, Pillow would pack the ids into fewer bits.
    image.putpalette(np.asarray(palette, np.uint8).tobytes().ljust(768, b"\xff"))
    return encode_image(image, ".png")
