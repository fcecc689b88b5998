import json
from pathlib import Path

import numpy as np
import pytest
from fuzzing import SEEDED, corrupt_bytes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.keypoints import PoseFile
from mmbodyparse.structures.skeletons import LSP_JOINTS

POSE = np.column_stack([np.arange(14) + 10, np.arange(14) + 30, np.ones(14)])
PERSON = dict(id=1, name="person", keypoints=LSP_JOINTS)


def make_annotation(image_id=0, pose=POSE, **fields):
    return dict(image_id=image_id, category_id=1, keypoints=pose.ravel().tolist()) | fields


def make_document(*file_names, **fields):
    """Give the image at each index one person, whose x coordinates are offset by that index."""
    document = dict(
        images=[dict(id=index, file_name=name) for index, name in enumerate(file_names)],
        annotations=[
            make_annotation(index, POSE + np.array([index, 0, 0]))
            for index in range(len(file_names))
        ],
        categories=[PERSON],
    )
    return document | fields


def load_document(document, skeleton=None, encoding="utf-8"):
    Path("poses.json").write_text(json.dumps(document), encoding=encoding)
    return PoseFile("poses.json", skeleton)


def find_image_indices(pose_file, image_path):
    return (pose_file[image_path][:, 0, 0] - POSE[0, 0]).tolist()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["007.jpg", "./photos/007.JPG", "photos\\007.jpg", "007"])
def test_spelling_variants_give_the_same_pose(encoding, name):
    document = dict(
        images=[dict(id="3", file_name=name)],
        annotations=[
            dict(image_id=3, keypoints=POSE[::-1].tolist(), iscrowd="0"),
            dict(image_id=3, keypoints=POSE.tolist(), iscrowd="true"),
            dict(image_id=3, bbox=[0, 0, 1, 1]),
        ],
        categories=[dict(keypoints=[name.replace("_", " ").title() for name in LSP_JOINTS[::-1]])],
    )
    pose_file = load_document(document, encoding=encoding)
    np.testing.assert_array_equal(pose_file["/data/photos/007.png"], POSE[None])
    assert pose_file["/data/photos/7.png"].shape == (0, 14, 3)


PATHS = st.builds(
    "{}/{}/{}{}".format,
    *[st.sampled_from("ab")] * 2,
    st.sampled_from(["1_11", "11_1", "111", "0111", "x.1", "x.2"]),
    st.sampled_from([".jpg", ".png"]),
)


@SEEDED
@given(st.lists(PATHS, min_size=1, unique=True), PATHS)
def test_image_never_gets_people_of_another_image(file_names, query):
    pose_file = load_document(make_document(*file_names))
    for index, name in enumerate(file_names):
        assert find_image_indices(pose_file, f"/data/{name}") == [index]
    if query[:-4] not in [name[:-4] for name in file_names]:
        assert find_image_indices(pose_file, f"/data/{query}") == []


def test_longest_path_wins_and_ties_are_errors():
    pose_file = load_document(make_document("a.jpg", "x/a.jpg", "x/b.jpg", "y/b.jpg"))
    assert find_image_indices(pose_file, "data/x/a.jpg") == [1]
    assert find_image_indices(pose_file, "a.jpg") == [0]
    with pytest.raises(InputError, match=r"could be b\.jpg"):
        pose_file["b.jpg"]


def test_results_match_numeric_stems():
    pose_file = load_document([make_annotation(2008000007), make_annotation("111")], "lsp")
    paths = ["2008_000007.jpg", "data/000111.jpg", "1_11.jpg"]
    assert [len(pose_file[path]) for path in paths] == [1, 1, 0]


def test_other_categories_are_skipped():
    document = make_document("a.jpg", categories=[dict(PERSON, id=2, name="dog"), PERSON])
    document["annotations"].append(make_annotation(category_id=2))
    np.testing.assert_array_equal(load_document(document)["a.jpg"], POSE[None])


@pytest.mark.parametrize(
    ("version", "third_value", "fields", "expected"),
    [
        (None, 2, {}, 1),
        (None, 1, dict(score=0.001), 0.001),
        (None, 0.3, dict(score=0.9), 0.3),
        (1, 0.9, dict(score=0.5), 0.9),
        (2, 0, dict(score=0.05, keypoint_scores=[0.1] * 14), 0.1),
    ],
)
def test_joint_scores_in_each_format(version, third_value, fields, expected):
    annotation = make_annotation(pose=POSE * [1, 1, third_value], **fields)
    document = make_document("a.jpg", annotations=[annotation], format_version=version)
    np.testing.assert_allclose(load_document(document)["a.jpg"][0], POSE * [1, 1, expected], 1e-6)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({}, "no 'annotations'"),
        ([], "no image"),
        ([make_annotation()], "several orders"),
        ([make_annotation(keypoints=[1, 2])], "triples"),
        ([make_annotation(keypoints=[0.5] * 51)], "fractions"),
        ([make_annotation(), make_annotation(category_id=2)], "category ids"),
        (make_document("a.jpg", format_version=3), "newer"),
        (make_document("a.jpg", annotations=[make_annotation(5)]), "not in `images`"),
        (make_document("a.jpg", annotations=[make_annotation(iscrowd="no")]), "iscrowd"),
        (make_document(images=[dict(id=1, file_name=name) for name in "ab"]), "several images"),
    ],
)
def test_invalid_file_is_named_with_its_cause(document, cause):
    with pytest.raises(InputError, match=rf"poses\.json: .*{cause}"):
        load_document(document)


def test_validate_images_rejects_another_dataset():
    Image.new("RGB", (4, 3)).save("a.jpg")
    image = dict(id=0, file_name="a.jpg", width=4, height=3)
    load_document(make_document("a.jpg", images=[image])).validate_images(["a.jpg", "b.jpg"])
    with pytest.raises(InputError, match=r"size \(8, 3\)"):
        load_document(make_document(images=[dict(image, width=8)])).validate_images(["a.jpg"])
    with pytest.raises(InputError, match="none of the dataset's images"):
        load_document(make_document("x/a.jpg")).validate_images(["y/a.jpg"])
    with pytest.raises(InputError, match="matches both"):
        load_document(make_document("a.jpg")).validate_images(["x/a.jpg", "y/a.jpg"])


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.just("id"), values),
    max_leaves=4,
)


@st.composite
def corrupt_field(draw):
    document = json.loads(json.dumps(make_document("a.jpg")))
    node = draw(st.sampled_from([document, *(values[0] for values in document.values())]))
    node[draw(st.sampled_from([*node, "score", "keypoint_scores", "width"]))] = draw(JSON_VALUES)
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    "strategy",
    [st.binary(), corrupt_bytes(json.dumps(make_document("a.jpg")).encode()), corrupt_field()],
)
@SEEDED
@given(data=st.data())
def test_any_bytes_give_valid_poses_or_input_error(strategy, data):
    Path("poses.json").write_bytes(data.draw(strategy))
    try:
        poses = PoseFile("poses.json")["a.jpg"]
    except InputError as error:
        assert "poses.json" in str(error)
    else:
        assert poses.shape in ((0, 14, 3), (1, 14, 3)) and np.isfinite(poses).all()
        assert ((poses[..., 2] >= 0) & (poses[..., 2] <= 1)).all()
