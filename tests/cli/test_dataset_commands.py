from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from mmbodyparse.cli import main
from mmbodyparse.fileio.masks import read_mask

IDS = np.array([[0, 1, 2], [6, 255, 3]], np.uint8)
COLORS = np.array([[[0, 1, 0], [126, 0, 2], [0, 129, 0]]], np.uint8)


def run_command(command):
    return main(command.split())


def save_image(pixels, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def add_sample(name, mask=IDS, shape=(2, 3), split="train"):
    save_image(np.full(shape, sum(name.encode()) % 256, np.uint8), f"images/{split}/{name}.png")
    if mask is not None:
        save_image(mask, f"masks/{split}/{name}.png")


def test_check_data_names_each_invalid_file(capsys):
    add_sample("valid")
    add_sample("other", split="val")
    assert run_command("check-data .") == 0
    assert "20.00%" in capsys.readouterr().out
    add_sample("unlabeled", None)
    add_sample("larger", shape=(2, 4))
    add_sample("invalid_id", IDS % 200)
    add_sample("valid", split="val")
    add_sample("truncated")
    truncated = Path("images/train/truncated.png")
    truncated.write_bytes(truncated.read_bytes()[:45])
    assert run_command("check-data .") == 1
    lines = capsys.readouterr().err.splitlines()
    causes = dict(
        unlabeled="missing pair",
        larger="size mismatch",
        invalid_id="out of range",
        valid="overlap",
        truncated="cannot be read",
    )
    assert len(lines) == len(causes)
    for name, cause in causes.items():
        assert any(f"/{name}." in line and cause in line for line in lines), name


def test_check_data_never_replaces_foreign_files():
    add_sample("a")
    Path("contact_sheet.jpg").write_text("foreign")
    assert run_command("check-data .") == 1
    assert Path("contact_sheet.jpg").read_text() == "foreign"
    assert run_command("check-data . --overwrite") == 0
    assert Path("contact_sheet.jpg").read_bytes().startswith(b"\xff\xd8")
    assert run_command("check-data . --overwrite --sheet masks/train/a.png") == 1
    np.testing.assert_array_equal(read_mask("masks/train/a.png", 7), IDS)


def test_check_data_with_named_directories_and_class_file(capsys):
    for index in range(3):
        save_image(IDS + index, f"rgb/{index}.png")
    Path("gt").mkdir()
    savemat("gt/0.mat", dict(groundtruth=IDS % 2.0))
    np.save("gt/1_mask.npy", IDS % 2)
    Path("names.txt").write_text("null\nskin\n")
    command = "check-data . --images rgb --masks gt --classes names.txt"
    assert run_command(command) == 1
    assert run_command(f"{command} --skip-unlabeled") == 0
    output = capsys.readouterr().out
    assert "1 images with no mask were left out" in output
    assert output.splitlines()[-4].split() == ["skin", "50.00%", "50.00%"]


@pytest.fixture
def convert_colors():
    Path("palette.txt").write_text("0 0 0\n128 0 0\n0 128 0")
    return lambda arguments: run_command(f"convert {arguments} --palette palette.txt")


def test_convert_names_failures_and_writes_the_other_masks(convert_colors, capsys):
    save_image(COLORS, "in/clip/a.png")
    save_image(COLORS[..., ::-1], "in/unknown.png")
    save_image(COLORS, "in/lossy.jpg")
    assert convert_colors("in --out out") == 1
    assert [path.name for path in Path("out").rglob("*.png")] == ["a.png"]
    assert read_mask("out/clip/a.png", 3).tolist() == [[0, 1, 2]]
    errors = capsys.readouterr().err
    assert "unknown.png: the colors [[2, 0, 126]]" in errors and "lossy.jpg: this JPEG" in errors


def test_convert_never_replaces_foreign_files_or_inputs(convert_colors):
    save_image(COLORS, "in/a.bmp")
    save_image(IDS, "in/a.png")
    assert convert_colors("in/a.bmp --out in") == 1
    assert convert_colors("in --out in --overwrite") == 1
    np.testing.assert_array_equal(read_mask("in/a.png", 7), IDS)
    assert convert_colors("in/a.bmp --out in --overwrite") == 0
    assert read_mask("in/a.png", 3).tolist() == [[0, 1, 2]]


def test_convert_can_be_repeated_into_its_source_directory(convert_colors):
    save_image(COLORS, "in/a.png")
    assert convert_colors("in --out in/ids") == convert_colors("in --out in/ids") == 0
    assert sorted(Path("in").rglob("*.png")) == [Path("in/a.png"), Path("in/ids/a.png")]


def test_convert_label_arrays():
    savemat("a.mat", dict(groundtruth=IDS.astype(float), scale=0.5))
    np.save("b.npy", IDS.astype(np.int64))
    assert run_command("convert . --out out") == 0
    for name in "ab":
        np.testing.assert_array_equal(read_mask(f"out/{name}.png", 7), IDS)
