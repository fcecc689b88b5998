import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from media_files import encode_heic
from PIL import Image

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import encode_label_map, read_image

RGB = np.random.default_rng(0).integers(0, 256, (24, 18, 3), np.uint8)
GRAY = RGB[..., 0]
GRAY_AS_RGB = np.dstack([GRAY] * 3)
# The pixels to store, for each EXIF orientation, so that they are displayed as RGB.
STORED = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.swapaxes(0, 1),
    6: np.rot90(RGB),
    7: RGB[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(RGB, 3),
}
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def encode_file(image, image_format, **options):
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, image_format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("image_format", "image", "expected"),
    [
        ("PNG", Image.fromarray(RGB), RGB),
        ("WEBP", Image.fromarray(RGB), RGB),
        ("TIFF", Image.fromarray(RGB).convert("CMYK"), RGB),
        ("PNG", Image.fromarray(RGB).convert("RGBA"), RGB),
        ("PNG", Image.fromarray(np.dstack([RGB, 0 * GRAY])), np.full_like(RGB, 255)),
        ("PNG", Image.fromarray(GRAY), GRAY_AS_RGB),
        ("GIF", Image.fromarray(GRAY).convert("P"), GRAY_AS_RGB),
        ("PNG", Image.fromarray(GRAY.astype(np.uint16) * 257), GRAY_AS_RGB),
        ("PPM", Image.fromarray(GRAY.astype(np.uint16) * 257), GRAY_AS_RGB),
        ("TIFF", Image.fromarray(GRAY.astype(np.float32) / 255), GRAY_AS_RGB),
    ],
)
def test_all_modes_and_source_types_give_same_pixels(image_format, image, expected):
    content, path = encode_file(image, image_format, lossless=True), Path("фото 写真.jpg")
    path.write_bytes(content)
    file = io.BytesIO(b"header" + content)
    file.seek(6)
    for source in (path, str(path), content, bytearray(content), file, image):
        np.testing.assert_array_equal(read_image(source), expected)
    assert not file.closed


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied_once(image_format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Path("a").write_bytes(encode_file(STORED[orientation], image_format, exif=exif, lossless=True))
    np.testing.assert_array_equal(read_image("a"), RGB)
    with Image.open(io.BytesIO(Path("a").read_bytes())) as image:
        for _ in range(2):
            np.testing.assert_array_equal(read_image(image), RGB)


def test_xmp_orientation_is_applied():
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    np.testing.assert_array_equal(
        read_image(encode_file(STORED[6], "WEBP", xmp=xmp, lossless=True)), RGB
    )


def test_white_is_zero_tiff_is_inverted():
    content = encode_file((255 - GRAY).astype(np.uint16) * 257, "TIFF", tiffinfo={262: 0})
    np.testing.assert_array_equal(read_image(content), GRAY_AS_RGB)


def test_heic_is_read_without_registering_a_plugin():
    image = np.kron(RGB[:2, :3], np.ones((32, 32, 1), np.uint8))
    assert np.abs(read_image(encode_heic(image)).astype(int) - image).mean() < 6
    assert "HEIF" not in Image.OPEN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_file(GRAY.astype(np.int32), "TIFF"), "white level"),
        (encode_file(GRAY.astype(np.uint16), "PNG"), "white level"),
        (encode_file(GRAY.astype(np.float32), "TIFF"), "white level"),
        (encode_file(np.full((2, 2), np.nan, np.float32), "TIFF"), "white level"),
        (encode_file(RGB, "TIFF", append_images=[Image.fromarray(RGB)]), "several pages"),
        (encode_file(RGB, "TIFF", tiffinfo={254: 1}), "thumbnail"),
        (encode_file(RGB, "GIF", append_images=[Image.fromarray(~RGB)]), "animation"),
        (encode_file(RGB, "JPEG")[:-100], "truncated"),
        (encode_file(RGB, "EPS"), "unknown format"),
        (b"", "unknown format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_or_corrupt_file_is_named(content, message):
    Path("a.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.png: .*{message}"):
        read_image("a.png")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 14_000])
def test_pixel_limit_is_checked_from_header(side):
    with pytest.raises(InputError, match=r"huge: .*120,000,000"):
        read_image(f"P5 {side} {side} 255 ".encode(), "huge")


@pytest.mark.parametrize(
    "source",
    [RGB / 255, RGB.transpose(2, 0, 1), RGB[:0], 3, None, [RGB], io.StringIO("a"), "absent", "."],
)
def test_invalid_source_raises_input_error(source):
    with pytest.raises(InputError):
        read_image(source)


def test_threads_leave_warning_filters_unchanged():
    content, filters = encode_file(RGB, "PNG"), list(warnings.filters)
    with ThreadPoolExecutor(8) as executor:
        assert all((image == RGB).all() for image in executor.map(read_image, [content] * 400))
    assert warnings.filters == filters


@SEEDED
@given(
    arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6), st.just(4))),
    st.sampled_from(["PNG", "TIFF", "TGA"]),
)
def test_transparency_is_composited_over_white(rgba, image_format):
    alpha = rgba[..., 3:] / 255
    expected = rgba[..., :3] * alpha + 255 * (1 - alpha)
    np.testing.assert_allclose(read_image(encode_file(rgba, image_format)), expected, atol=1)


@pytest.mark.filterwarnings("ignore:::PIL")  # Pillow warns about corrupt metadata
@SEEDED
@given(
    st.sampled_from(["PNG", "JPEG", "TIFF", "GIF", "WEBP", "BMP"]),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=3),
    st.none() | st.integers(0, 2000),
)
def test_corrupt_bytes_give_image_or_input_error(image_format, edits, length):
    content = bytearray(encode_file(RGB, image_format))
    for offset, value in edits:
        content[offset] = value
    try:
        image = read_image(content[:length])
    except InputError:
        assert edits or length is not None
    else:
        assert image.dtype == np.uint8 and image.shape[2:] == (3,)
        if not edits:  # a truncated file is never completed with invented pixels
            np.testing.assert_array_equal(image, read_image(content))


def test_label_map_keeps_ids_and_colors():
    labels = np.array([[0, 1, 255]], np.uint8)
    image = Image.open(io.BytesIO(encode_label_map(labels, [[0, 0, 0], [9, 8, 7]])))
    np.testing.assert_array_equal(image, labels)
    np.testing.assert_array_equal(image.convert("RGB"), [[[0, 0, 0], [9, 8, 7], [255] * 3]])
