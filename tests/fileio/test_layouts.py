from pathlib import Path

import pytest

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.layouts import find_split, read_id_list
from mmbodyparse.fileio.text import resolve_class_names


def create_files(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


@pytest.mark.parametrize(
    "text",
    [
        "a.1\nb c\n",
        "\ufeffa.1\r\nb c\r\n",
        "# ids\n a.1 \t\n\n\nb c  ",
        "a.1.jpg\rb c.PNG",
        '"a.1"\n"b c"\na.1\n',
        "a.1.jpg /masks/a.1.png\nb c.jpg /masks/b c.png\n",
    ],
)
def test_id_list_variants(text):
    Path("ids.txt").write_bytes(text.encode())
    assert read_id_list(Path("ids.txt")) == ["a.1", "b c"]


@pytest.mark.parametrize(
    "text",
    [
        "null\nleft arm\n",
        '\ufeff# names\r\n"null"\r\n\r\n left arm \r\n',
        "0 null\n1: left arm",
        "# label:color_rgb:parts:actions\nnull:0,0,0::\nleft arm:1,2,3::",
    ],
)
def test_class_file_variants(text):
    Path("classes.txt").write_bytes(text.encode())
    assert resolve_class_names("classes.txt") == ["null", "left arm"]


@pytest.mark.parametrize("text", ["", "a", "a\nb\na", "1 a\n2 b", "a,0\nb,1", "a 0 0 0\nb 1 1 1"])
def test_ambiguous_class_file_is_rejected(text):
    Path("classes.txt").write_text(text)
    with pytest.raises(InputError, match=r"classes\.txt: "):
        resolve_class_names("classes.txt")


@pytest.mark.parametrize(
    ("image", "mask", "id_list"),
    [
        ("JPEGImages/a.jpg", "SegmentationPart/a.png", "val_id.txt"),
        ("JPEGImages/a.jpg", "SegmentationPart/a.png", "list/val_id.txt"),
        (
            "JPEGImages/a.jpg",
            "pascal_person_part_gt/a.png",
            "pascal_person_part_trainval_list/val.txt",
        ),
        ("JPEGImages/a.jpg", "Annotations_Part/a.mat", "val_id.txt"),
        ("photos/a.jpg", "masks/a.npy", "valid.txt"),
        ("val_images/a.jpg", "val_segmentations/a.png", "val_id.txt"),
        ("Validation/Images/a.jpg", "Validation/Category_ids/a.png", None),
        ("images/val/a.JPG", "masks/val/a.png", None),
        ("valid/images/a.webp", "valid/labels/a_mask.png", None),
        ("valid/a.jpg", "valid/a_mask.png", None),
    ],
)
def test_layouts(image, mask, id_list):
    create_files(image, mask, image.replace("/a.", "/._a."))
    if id_list:
        create_files(id_list)
        Path(id_list).write_text("/JPEGImages/a.jpg /gt/a.png" if "trainval" in id_list else "a")
    split = find_split(".", "val")
    assert split.pairs == {"a": (Path(image), Path(mask))} and not split.errors
    assert find_split(".", "train") is None


def test_holdout_is_stable_when_files_are_added():
    def find_ids(count):
        for index in range(count):
            create_files(f"rgb/{index}.jpg", f"gt/parts/{index}.png")
        directories = dict(image_directory="rgb", mask_directory="gt/parts")
        return [set(find_split(".", name, **directories).pairs) for name in ("train", "val")]

    (train, val), (larger_train, larger_val) = find_ids(100), find_ids(300)
    assert len(train | val) == 100 and not train & val and 5 <= len(val) <= 15
    assert train < larger_train and val < larger_val


def test_symlinked_directories_are_followed_without_looping():
    create_files("clip/a.jpg", "images/val/b.jpg", "masks/val/clip/a.png", "masks/val/b.png")
    Path("images/val/clip").symlink_to("../../clip")
    Path("images/val/loop").symlink_to(".")
    assert list(find_split(".", "val").pairs) == ["b", "clip/a"]


def test_unpaired_files_are_named():
    with pytest.raises(InputError, match="does not exist"):
        find_split("absent", "train")
    create_files("images/train/a.jpg", "masks/train/b.png")
    create_files("images/train/c.jpg", "masks/train/c.png", "masks/train/c_mask.png")
    no_mask, no_image, duplicate = find_split(".", "train").errors
    assert "a.jpg: missing pair: no mask" in no_mask and "b.png: missing pair: no image" in no_image
    assert "c_mask.png: several files" in duplicate
    split = find_split(".", "train", skip_unlabeled=True)
    assert split.unlabeled == [Path("images/train/a.jpg")] and split.errors == [no_image, duplicate]
