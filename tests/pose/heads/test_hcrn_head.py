import doctest

import pytest
import torch
from diffusion_reference import diffuse_by_unfold
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData, PixelData
from mmpose.datasets.datasets.utils import parse_pose_metainfo
from mmpose.structures import PoseDataSample

from mmbodyparse.pose import HCRNHead, Hierarchy
from mmbodyparse.pose.heads import hcrn_head
from mmbodyparse.pose.heads.hierarchy import PRESETS


def build_head(**options):
    torch.manual_seed(0)
    with DefaultScope.overwrite_default_scope("mmpose"):
        return HCRNHead(8, deconv_out_channels=None, **options).eval()


@pytest.mark.parametrize("mixing", ["logit", "probability"])
@pytest.mark.parametrize("preset", PRESETS)
def test_forward_equals_per_joint_reference(preset, mixing):
    model, features = build_head(hierarchy=preset, mixing=mixing, radius=3), torch.randn(2, 8, 9, 7)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    tree, logits = model.hierarchy, model.final_layer(features)
    expected = {tree.layers[0][0]: logits[:, list(tree.layers[0])].sigmoid()}
    for unit, joints in zip(model.layers, tree.layers[1:], strict=True):
        for row, joint in enumerate(joints):
            initial = logits[:, [joint]] if mixing == "logit" else logits[:, [joint]].sigmoid()
            weights = unit.deformation[[row]] / torch.tensor([3, 3, 9, 9])
            stack = torch.cat(
                [initial, diffuse_by_unfold(expected[tree.parents[joint]], weights, 3)], 1
            )
            mixed = torch.conv2d(stack, unit.mix[row, :2].view(1, 2, 1, 1), unit.mix[row, 2:])
            expected[joint] = mixed.sigmoid()
    torch.testing.assert_close(
        model([features]), torch.cat([expected[j] for j in sorted(expected)], 1)
    )


def test_lsp_hierarchy_has_four_layers():
    tree = Hierarchy.from_config("lsp")
    joint_types = [{tree.joints[j].split("_")[-1] for j in layer} for layer in tree.layers]
    assert joint_types == [
        {"neck"},
        {"top", "shoulder", "hip"},
        {"elbow", "knee"},
        {"wrist", "ankle"},
    ]
    assert tree.joints[tree.parents[tree.joints.index("left_wrist")]] == "left_elbow"


@pytest.mark.parametrize("preset", ["mpii", "aic", "crowdpose", "coco"])
def test_presets_match_mmpose_channel_order(preset):
    meta = parse_pose_metainfo(dict(from_file=f"configs/_base_/datasets/{preset}.py"))
    assert list(PRESETS[preset][0]) == list(meta["keypoint_id2name"].values())


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        (dict(a=None, b="c", c="b"), "cycle"),
        (dict(a="b", b="c", c="a"), "cycle"),
        (dict(a=None, b="a"), r"Orphan joints \['c'\]"),
        (dict(a=None, b="a", c=None), "Orphan"),
        (dict(a=None, b="a", c="d"), r"Unknown joints \['d'\]"),
    ],
)
def test_invalid_hierarchy_raises(parents, message):
    with pytest.raises(ValueError, match=message):
        Hierarchy.from_config(dict(joints=["a", "b", "c"], parents=parents))


@pytest.mark.parametrize("codec", ["MSRAHeatmap", "UDPHeatmap"])
def test_flip_test_averages_mirrored_joints(codec):
    model = build_head(
        hierarchy="mpii",
        decoder=dict(type=codec, input_size=(64, 64), heatmap_size=(16, 16), sigma=2),
    )
    order = parse_pose_metainfo(dict(from_file="configs/_base_/datasets/mpii.py"))["flip_indices"]
    original, mirrored = torch.randn(2, 1, 8, 16, 16)
    sample = PoseDataSample(metainfo=dict(flip_indices=order))
    people, fields = model.predict(
        [[original], [mirrored]], [sample], dict(flip_test=True, output_heatmaps=True)
    )
    expected = (model([original]) + model([mirrored]).flip(-1)[:, order]) / 2
    torch.testing.assert_close(fields[0].heatmaps, expected[0])
    assert people[0].keypoint_scores[0] == pytest.approx(expected[0].amax((1, 2)).tolist())


def create_samples(targets, weights):
    return [
        PoseDataSample(
            gt_fields=PixelData(heatmaps=heatmaps),
            gt_instance_labels=InstanceData(keypoint_weights=joint_weights[None]),
        )
        for heatmaps, joint_weights in zip(targets, weights, strict=True)
    ]


def test_loss_is_weighted_binary_cross_entropy_of_both_stages():
    model, features = build_head(initial_loss_weight=0.3), torch.randn(2, 8, 9, 7)
    targets, weights = torch.rand(2, 14, 9, 7), torch.randint(3, (2, 14)) / 2

    def compute_reference_loss(heatmaps):
        log_likelihood = targets * heatmaps.log() + (1 - targets) * (1 - heatmaps).log()
        return -100 * (weights * log_likelihood.mean((2, 3))).mean()

    expected = dict(
        loss_kpt=compute_reference_loss(model([features])),
        loss_initial=0.3 * compute_reference_loss(model.final_layer(features).sigmoid()),
    )
    losses = model.loss([features], create_samples(targets, weights), dict(compute_acc=False))
    torch.testing.assert_close(losses, expected)


def test_acc_pose_is_fraction_of_labeled_joints_with_correct_peak():
    model, features = build_head(), torch.randn(1, 8, 16, 16)
    targets, weights = model([features]).detach(), torch.ones(1, 14)
    targets[0, :5] = targets[0, :5].roll(8, dims=2)
    weights[0, :2] = 0
    losses = model.loss([features], create_samples(targets, weights))
    assert losses["acc_pose"].item() == pytest.approx(9 / 12)


def test_docstring_example_runs():
    results = doctest.testmod(hcrn_head)
    assert results.attempted and not results.failed
