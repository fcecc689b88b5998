import numpy as np
import pytest
from mmengine.registry import DefaultScope
from mmpose.codecs import UDPHeatmap
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from PIL import Image
from scenes import create_figure
from scipy.io import savemat

from mmbodyparse.errors import InputError
from mmbodyparse.pose import LSPDataset, PaintOver, RandomWindow, SuperviseAbsentJoints, TorsoPCK


def test_reads_lsp_and_extension_annotation_layouts(tmp_path):
    joints = np.random.default_rng(0).uniform(1, 20, (2, 14, 3))
    joints[..., 2] = np.arange(14) % 2
    for name, axes, pattern in (("lsp", (2, 1, 0), "im{:04}"), ("lspet", (1, 2, 0), "im{:05}")):
        (tmp_path / name / "images").mkdir(parents=True)
        savemat(tmp_path / name / "joints.mat", dict(joints=joints.transpose(axes)))
        for index in (1, 2):
            Image.new("RGB", (30, 40)).save(tmp_path / name / f"images/{pattern.format(index)}.jpg")
    with DefaultScope.overwrite_default_scope("mmpose"):
        dataset = LSPDataset(str(tmp_path), ["train", "extension"])
    lsp, extension = dataset.get_data_info(1), dataset.get_data_info(3)
    np.testing.assert_allclose(lsp["keypoints"][0], joints[1, :, :2], rtol=1e-6)
    assert lsp["keypoints_visible"].all() and lsp["bbox"].tolist() == [[0, 0, 30, 40]]
    np.testing.assert_array_equal(extension["keypoints_visible"][0], joints[1, :, 2])
    np.testing.assert_allclose(extension["keypoints"][0, 1::2], joints[1, 1::2, :2], rtol=1e-6)
    with pytest.raises(InputError, match="none in the split"):
        LSPDataset(str(tmp_path), "test")


def test_pck_uses_left_shoulder_to_right_hip():
    target = np.zeros((1, 14, 2))
    target[0, 9], target[0, 4] = (30, 40), (500, 0)
    predicted = target.copy()
    predicted[0, 0, 0] += 9.9
    predicted[0, 6, 1] += 10.1
    metric = TorsoPCK()
    metric.dataset_meta = parse_pose_metainfo(LSPDataset.METAINFO)
    instances = dict(keypoints=target, keypoints_visible=np.ones((1, 14)))
    metric.process(None, [dict(gt_instances=instances, pred_instances=dict(keypoints=predicted))])
    result = metric.evaluate(1)
    assert result["PCK"] == pytest.approx(100 * 13 / 14)
    assert (result["PCK/wrist"], result["PCK/ankle"]) == (50, 100)


def test_only_labeled_joints_outside_window_get_empty_targets():
    image, _, pose = create_figure()
    joints, is_labeled, absent_count = pose[..., :2], np.arange(14)[None] % 5 != 1, 0
    for seed in range(10):
        np.random.seed(seed)
        record = dict(img=image | 1, keypoints=joints, keypoints_visible=is_labeled.astype(float))
        record = RandomWindow(cut_prob=1)(dict(record, upper_body_ids=list(range(6, 14))))
        x0, y0, x1, y1 = record["bbox"][0]
        assert (record["img"] > 0).all(axis=2).sum() == (x1 - x0) * (y1 - y0)
        is_outside = ((joints < (x0 - 1, y0 - 1)) | (joints > (x1 + 1, y1 + 1))).any(axis=2)
        codec = UDPHeatmap(input_size=image.shape[1::-1], heatmap_size=(24, 24), sigma=1)
        record |= codec.encode(joints, record["keypoints_visible"])
        record = SuperviseAbsentJoints()(record)
        np.testing.assert_array_equal(record["keypoint_weights"], is_labeled)
        np.testing.assert_array_equal(record["heatmaps"].any((1, 2)), (is_labeled & ~is_outside)[0])
        absent_count += (is_labeled & is_outside).sum()
    assert absent_count >= 10


def test_paint_over_occludes_given_joint():
    image, _, pose = create_figure()
    record = dict(img=image, keypoints=pose[..., :2], keypoints_visible=np.ones((1, 14)))
    x, y = pose[0, 12, :2].astype(int)
    assert (PaintOver(joint=12)(record)["img"][y, x] == 128).all() and (image[y, x] != 128).any()
