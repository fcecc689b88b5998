from pathlib import Path

import cv2
import numpy as np
import pytest
from fuzzing import SEEDED, corrupt_bytes
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import ExifTags, Image
from PIL.PngImagePlugin import putchunk
from scipy.io import savemat

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import encode_label_map, read_image
from mmbodyparse.fileio.masks import read_label_map, read_mask, read_paired_mask, read_upright_size
from mmbodyparse.structures.classes import make_palette

IDS = np.array([[0, 1, 2], [6, 255, 3]], np.uint8)
OPAQUE = np.full_like(IDS, 255)


def make_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def save_array(pixels, path, **options):
    Image.fromarray(pixels).save(path, **options)


LOSSLESS_WRITERS = {
    "gray.png": save_array,
    "gray.bmp": save_array,
    "lzw.tif": lambda ids, path: save_array(ids, path, compression="tiff_lzw"),
    "lossless.webp": lambda ids, path: save_array(ids, path, lossless=True),
    "16bit.png": lambda ids, path: save_array(ids.astype(np.uint16), path),
    "float.tif": lambda ids, path: save_array(ids.astype(np.float32), path),
    "la.png": lambda ids, path: Image.fromarray(ids).convert("LA").save(path),
    "rgb.png": lambda ids, path: Image.fromarray(ids).convert("RGB").save(path),
    "rgba.tif": lambda ids, path: Image.fromarray(ids).convert("RGBA").save(path),
    "palette.png": lambda ids, path: Path(path).write_bytes(encode_label_map(ids, make_palette(7))),
    "int64.npy": lambda ids, path: np.save(path, ids.astype(np.int64)[..., None]),
    "double.mat": lambda ids, path: savemat(path, dict(groundtruth=ids.astype(float), name="a")),
}


@SEEDED
@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from(IDS.ravel())),
)
def test_lossless_formats_give_the_same_ids(ids):
    assume(np.unique(ids).tolist() != [0, 255])
    for path, write_mask in LOSSLESS_WRITERS.items():
        write_mask(ids, path)
        np.testing.assert_array_equal(read_mask(path, 7), ids, err_msg=path)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")  # Pillow warns about corrupt metadata
@pytest.mark.parametrize("path", ["palette.png", "lzw.tif", "gray.bmp", "int64.npy", "double.mat"])
@SEEDED
@given(data=st.data())
def test_corrupt_masks_give_valid_ids_or_input_error(path, data):
    LOSSLESS_WRITERS[path](IDS, path)
    Path(path).write_bytes(data.draw(corrupt_bytes(Path(path).read_bytes())))
    try:
        ids = read_mask(path, 7)
    except InputError as error:
        assert path in str(error)
    else:
        assert ids.ndim == 2 and ids.dtype == np.uint8 and np.isin(ids, [*range(7), 255]).all()
        if path.endswith(".png"):  # only PNG has checksums
            np.testing.assert_array_equal(ids, IDS)


@SEEDED
@given(st.binary(max_size=200), st.sampled_from(["a.png", "a.npy", "a.mat"]))
def test_arbitrary_bytes_raise_input_error(data, path):
    Path(path).write_bytes(data)
    with pytest.raises(InputError, match=path):
        read_mask(path, 7)


@pytest.mark.parametrize(("offset", "value"), [(145, 8), (154, 1), (192, 14), (192, 77), (193, 1)])
def test_corrupt_mat_tags_do_not_crash_the_process(offset, value):
    LOSSLESS_WRITERS["double.mat"](IDS, "a.mat")
    data = bytearray(Path("a.mat").read_bytes())
    data[offset] = value
    Path("a.mat").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.mat: cannot be read"):
        read_mask("a.mat", 7)


def test_one_bit_mask_has_ids_0_and_1():
    save_array(IDS > 2, "a.png")
    np.testing.assert_array_equal(read_mask("a.png", 2), IDS > 2)


def test_palette_mask_may_have_only_background_and_ignore():
    ids = np.array([[0, 255]], np.uint8)
    Path("a.png").write_bytes(encode_label_map(ids, make_palette(7)))
    np.testing.assert_array_equal(read_mask("a.png", 7), ids)


def test_transparent_background_is_valid():
    save_array(np.dstack([IDS, IDS, IDS, OPAQUE * (IDS > 0)]), "a.png")
    np.testing.assert_array_equal(read_mask("a.png", 7), IDS)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [([0, 3, 255], [0, 3, 255]), ([0, 128, 255], [0, 1, 2]), ([0, 0, 0], [0, 1, 2])],
)
def test_gray_palette_gives_its_levels_only_if_they_are_class_ids(levels, expected):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette(np.repeat(levels, 3).tolist())
    image.save("a.png")
    assert read_mask("a.png", 7).tolist() == [expected]


def save_four_bit_gray(path):
    header, pixels = b"\0\0\0\2\0\0\0\1\4\0\0\0\0", b"x\x9cc`\x04\0\0\3\0\2"  # samples 0 and 1
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk_type, chunk in ((b"IHDR", header), (b"IDAT", pixels), (b"IEND", b"")):
            putchunk(file, chunk_type, chunk)


INVALID_MASKS = [
    ("rgb16.png", "bit depth", lambda p: cv2.imwrite(p, np.dstack([IDS] * 3).astype(np.uint16))),
    ("rgb16.tif", "bit depth", lambda p: cv2.imwrite(p, np.dstack([IDS] * 3).astype(np.uint16))),
    ("gray4.png", "bit depth", save_four_bit_gray),
    ("cmyk.tif", "color space", lambda p: Image.fromarray(IDS).convert("CMYK").save(p)),
    ("alpha.png", "transparency", lambda p: save_array(np.dstack([IDS * 0, IDS]), p)),
    ("erased.png", "transparency", lambda p: save_array(np.dstack([IDS, OPAQUE * (IDS < 9)]), p)),
    ("keyed.png", "transparency", lambda p: save_array(IDS, p, transparency=255)),
    ("jpeg.png", "lossy", lambda p: save_array(IDS, p, format="JPEG")),
    ("jpeg.tif", "lossy", lambda p: save_array(IDS, p, compression="jpeg")),
    ("lossy.webp", "lossy", lambda p: save_array(IDS, p)),
    ("stack.tif", "pages", lambda p: cv2.imwritemulti(p, [IDS, IDS])),
    ("rotated.png", "EXIF", lambda p: save_array(IDS, p, exif=make_exif(3))),
    ("binary.png", "0/255", lambda p: save_array(OPAQUE * (IDS > 1), p)),
    ("color.png", "color mask", lambda p: save_array(np.dstack([IDS, IDS, IDS * 0]), p)),
    ("wide.png", "out of range", lambda p: save_array(IDS.astype(np.uint16) + 256, p)),
    ("negative.npy", "out of range", lambda p: np.save(p, IDS.astype(np.int8))),
    ("fractional.npy", "out of range", lambda p: np.save(p, IDS / 255)),
    ("pickle.npy", "label array", lambda p: np.save(p, IDS.astype(object))),
    ("channels.npy", r"\(H, W\)", lambda p: np.save(p, np.dstack([IDS] * 3))),
    ("two.mat", "exactly one", lambda p: savemat(p, dict(parts=IDS, people=IDS))),
]


@pytest.mark.parametrize(("path", "cause", "write_mask"), INVALID_MASKS)
def test_invalid_mask_is_named_with_its_cause(path, cause, write_mask):
    write_mask(path)
    with pytest.raises(InputError, match=f"{path}: .*{cause}"):
        read_mask(path, 20)


def test_label_map_keeps_ids_above_255():
    save_array(IDS.astype(np.uint16) * 100, "a.png")
    np.testing.assert_array_equal(read_label_map("a.png"), IDS.astype(int) * 100)


@pytest.mark.parametrize("path", ["a.jpg", "a.png", "a.tif", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_size_matches_decoded_image(path, orientation):
    Image.new("RGB", (2, 3)).save(path, exif=make_exif(orientation))
    assert read_upright_size(path) == (read_image(path).shape[1::-1], orientation)


def test_rotated_image_needs_mask_that_is_certainly_upright():
    save_array(IDS, "mask.png")
    Image.new("RGB", (2, 3)).save("a.jpg", exif=make_exif(6))
    np.testing.assert_array_equal(read_paired_mask("a.jpg", "mask.png", 7), IDS)
    for orientation in (3, 6):
        Image.new("RGB", (3, 2)).save("a.jpg", exif=make_exif(orientation))
        with pytest.raises(InputError, match=r"a\.jpg: its EXIF rotation"):
            read_paired_mask("a.jpg", "mask.png", 7)


def test_pascal_part_is_painted_in_file_order():
    def make_object(class_name, **parts):
        part_array = np.array(
            [[(name, np.array([mask], np.uint8)) for name, mask in parts.items()]],
            [("part_name", "O"), ("mask", "O")],
        )
        return class_name, np.zeros((1, 5), np.uint8), part_array

    objects = [
        make_object("person", torso=[1, 1, 0, 0, 0], neck=[0, 1, 0, 0, 0], lhand=[0, 0, 1, 0, 0]),
        make_object("dog", head=[1, 1, 1, 1, 1]),
        make_object("person", rfoot=[0, 0, 0, 1, 0]),
    ]
    fields = [("class", "O"), ("mask", "O"), ("parts", "O")]
    savemat("a.mat", dict(anno=dict(objects=np.array([objects], fields))))
    assert read_mask("a.mat", 7).tolist() == [[2, 1, 4, 6, 0]]
