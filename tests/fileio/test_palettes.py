import json
from pathlib import Path

import numpy as np
import pytest
from fuzzing import SEEDED, corrupt_bytes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.color_masks import read_color_mask
from mmbodyparse.fileio.palettes import read_palette

PALETTE = {(0, 0, 0): 0, (128, 0, 0): 1, (0, 128, 0): 2, (255, 255, 255): 255}
VALID_PALETTES = [
    "0 0 0\n255 255 255 Ignore\n128 0 0\n0 128 0",
    "\ufeff0,0,0\r\n#800000 te\u0302te\r\n,,\r\n0;128;0 \r\n#FFFFFF # ignore",
    "# 3 classes, 8 bits, version 2\n0 0 0 background\n128 0 0 upper arm\n0 128 0 class2\n"
    "255 255 255 ignore",
    'ignore: (255, 255, 255)\n"background",0,0,0\nhead\t#800000\n[0, 128, 0]',
    '{"0": [0, 0, 0], "2": [0, 128, 0], "255": "#ffffff", "1": [128, 0, 0]}',
    "# label:color_rgb:parts:actions\narm 1:128,0,0::\nbackground:0,0,0::\n"
    "ignored:255,255,255::\nhead:0,128,0:eye,ear:",
]


def parse_palette(text):
    Path("palette.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_palette("palette.txt")


@pytest.mark.parametrize("text", VALID_PALETTES)
def test_palette_formats_give_the_same_ids(text):
    assert parse_palette(text) == PALETTE


@pytest.mark.parametrize(
    "text",
    [
        "",
        "0 0 0\n2 128 0 0",
        "0 0 0\n128 0 0 class 2",
        "0 0 0\n#80000",
        "0 0 0\n0.5 0 0",
        "0 0 0\n256 0 0",
        "0 0 0\n0 0 0",
        "0 0 0\n9 9 9 ignore_region",
        "R,G,B\n0,0,0",
        '{"background": [0, 0, 0], "arm": [128, 0, 0]}',
        '{"1": [0, 0, 0], "1": [128, 0, 0]}',
        '{"256": [0, 0, 0]}',
        '[{"id": 1, "color": [128, 0, 0]}]',
        "[[0, 0, 0], [0.5, 0, 0]]",
        "0 0 0".encode("utf-16"),
    ],
)
def test_ambiguous_palette_is_rejected(text):
    with pytest.raises(InputError, match=r"palette\.txt: "):
        parse_palette(text)


@SEEDED
@given(st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=1, unique=True), st.randoms())
def test_palette_round_trip(colors, random):
    line_formats = ["{} {} {}", "{},{},{} name", "#{:02x}{:02X}{:02x}", "# 1 2 3\n{}\t{}\t{}\n"]
    text = "\n".join(random.choice(line_formats).format(*color) for color in colors)
    shuffled = dict(random.sample(list(enumerate(colors)), len(colors)))
    for document in (text, json.dumps(colors), json.dumps(shuffled)):
        assert parse_palette(document) == {color: index for index, color in enumerate(colors)}


@SEEDED
@given(st.binary() | st.sampled_from(VALID_PALETTES).map(str.encode).flatmap(corrupt_bytes))
def test_any_bytes_give_valid_palette_or_input_error(data):
    try:
        palette = parse_palette(data)
    except InputError as error:
        assert "palette.txt" in str(error)
    else:
        values = np.array([(*color, class_id) for color, class_id in palette.items()])
        assert values.shape[1] == 4 and values.min() >= 0 and values.max() <= 255


def convert_pixels(pixels, palette=PALETTE):
    Image.fromarray(np.array([pixels], np.uint8)).save("a.png")
    return read_color_mask("a.png", palette)[0].tolist()


@SEEDED
@given(st.lists(st.tuples(st.sampled_from(list(PALETTE)), st.tuples(*[st.integers(-8, 8)] * 3))))
def test_colors_within_tolerance_give_their_class(samples):
    samples = [((128, 0, 0), (0, 0, 0)), *samples]
    pixels = [np.add(color, error).clip(0, 255) for color, error in samples]
    assert convert_pixels(pixels) == [PALETTE[color] for color, _ in samples]


def test_binary_mask_and_transparent_background_convert():
    assert convert_pixels([0, 255], {(0, 0, 0): 0, (255, 255, 255): 1}) == [0, 1]
    assert convert_pixels([(0, 0, 0, 0), (0, 128, 0, 255)]) == [0, 2]


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        ([0, 1, 2, 255], "class ids"),
        ([(0, 0, 0), (3, 0, 0)], "class ids"),
        ([(0, 0, 0), (137, 0, 0)], r"\[\[137, 0, 0\]\] are not in the palette"),
        ([(0, 0, 0), (0, 133, 0)], "near several"),
        ([(128, 0, 0, 0), (128, 0, 0, 255)], "transparency"),
        ([(0, 0, 0, 0), (0, 0, 0, 255)], "transparency"),
    ],
)
def test_ambiguous_color_mask_is_rejected(pixels, cause):
    with pytest.raises(InputError, match=rf"a\.png: .*{cause}"):
        convert_pixels(pixels, PALETTE | {(0, 140, 0): 3})
