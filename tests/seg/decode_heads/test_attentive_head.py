import doctest
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from contours_reference import find_contours
from mmengine.registry import DefaultScope
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from torch.utils._python_dispatch import TorchDispatchMode

from mmbodyparse.seg import AttentiveDecoderHead
from mmbodyparse.seg.decode_heads import attentive_head
from mmbodyparse.seg.decode_heads.contours import compute_contour_targets

SIZES = [(21, 17), (11, 9), (6, 5), (3, 3)]
CROSS_ENTROPY = dict(type="CrossEntropyLoss", avg_non_ignore=True)


@pytest.fixture(autouse=True)
def _use_mmseg_scope():
    with DefaultScope.overwrite_default_scope("mmseg"):
        yield


def make_maps(channel_count):
    torch.manual_seed(0)
    return [torch.randn(2, channel_count, *size) for size in SIZES]


def build_head(**options):
    options = dict(num_classes=7, norm_cfg=dict(type="BN"), loss_decode=CROSS_ENTROPY) | options
    return AttentiveDecoderHead([4] * 4, 8, **options)


def make_samples(labels):
    return [SegDataSample(gt_sem_seg=PixelData(data=label)) for label in labels]


def make_labels():
    labels = torch.zeros(2, 1, *SIZES[0], dtype=torch.long)
    labels[..., 8:], labels[..., :3, :] = 4, 255
    return labels


def resize_to_layer(maps, layer, align_corners=False):
    return F.interpolate(maps, SIZES[layer - 1], mode="bilinear", align_corners=align_corners)


@pytest.mark.parametrize("align_corners", [False, True])
def test_semantic_attention_flows_from_layer_4(align_corners):
    f1, f2, f3, f4 = make_maps(7)
    a4 = torch.sigmoid(f4) * f4
    a3 = torch.sigmoid(f3 + resize_to_layer(a4, 3, align_corners)) * f3
    a2 = torch.sigmoid(f2 + resize_to_layer(a3, 2, align_corners)) * f2
    a1 = torch.sigmoid(f1 + resize_to_layer(a2, 1, align_corners)) * f1
    actual = attentive_head.apply_semantic_attention([f1, f2, f3, f4], align_corners)
    torch.testing.assert_close(actual, [a1, a2, a3, a4])


def test_contour_attention_flows_from_layer_1():
    features, gates = make_maps(1), build_head().contour_gates
    expected = [torch.sigmoid(features[0]) * features[0]]
    for layer, gate in zip((2, 3, 4), gates, strict=True):
        (own_weight, finer_weight), current = gate.weight.flatten(), features[layer - 1]
        logits = own_weight * current + finer_weight * resize_to_layer(expected[-1], layer)
        expected.append(torch.sigmoid(logits + gate.bias) * current)
    torch.testing.assert_close(attentive_head.apply_contour_attention(features, gates), expected)


@pytest.mark.parametrize("align_corners", [False, True])
def test_every_resize_uses_align_corners(align_corners, monkeypatch):
    values, interpolate = set(), F.interpolate

    def record_call(*arguments, **options):
        if options["mode"] == "bilinear":
            values.add(options["align_corners"])
        return interpolate(*arguments, **options)

    monkeypatch.setattr(F, "interpolate", record_call)
    build_head(align_corners=align_corners).loss(make_maps(4), make_samples(make_labels()))
    assert values == {align_corners}


@pytest.mark.parametrize("layer", range(4))
def test_every_contour_branch_affects_probabilities(layer):
    head, inputs = build_head().eval(), make_maps(4)
    original = head(inputs).softmax(1)
    head.contour[layer].bias.data += 5
    assert (head(inputs).softmax(1) - original).abs().max() > 1e-3


@pytest.mark.parametrize("flags", list(itertools.product([True, False], repeat=3)))
def test_every_parameter_gets_a_gradient(flags):
    names = ("semantic_attention", "contour_attention", "top_down")
    head = build_head(**dict(zip(names, flags, strict=True)))
    labels = torch.randint(7, (2, 1, 7, 6)).repeat_interleave(12, 2).repeat_interleave(12, 3)
    losses = head.loss(make_maps(4), make_samples(labels))
    sum(value for name, value in losses.items() if "loss" in name).backward()
    assert all(p.grad is not None and p.grad.abs().sum() > 0 for p in head.parameters())


def test_losses_match_reference():
    head, inputs, labels = build_head().eval(), make_maps(4), make_labels()
    losses, outputs = head.loss(inputs, make_samples(labels)), head.decode_features(inputs)
    labels = labels[:, 0]
    contours = torch.from_numpy(np.stack([*map(find_contours, labels.numpy())]))
    layer_losses = [
        F.cross_entropy(resize_to_layer(x, 1), labels, ignore_index=255) for x in outputs.semantic
    ]
    contour_losses = [
        (F.softplus(-x[contours == 1]).mean() + F.softplus(x[contours == 0]).mean()) / 2
        for x in (resize_to_layer(x, 1)[:, 0] for x in outputs.contour)
    ]
    expected = dict(
        loss_ce=F.cross_entropy(outputs.logits, labels, ignore_index=255),
        loss_layers=0.4 * sum(layer_losses) / 4,
        loss_contour=0.2 * sum(contour_losses) / 4,
        acc_seg=100 * (outputs.logits.argmax(1) == labels)[labels != 255].float().mean(),
    )
    torch.testing.assert_close(losses, expected)


def test_deep_supervision_losses_come_from_config():
    default, inputs, samples = build_head().eval(), make_maps(4), make_samples(make_labels())
    head = build_head(
        loss_layers=dict(CROSS_ENTROPY, loss_weight=3),
        loss_contour=dict(CROSS_ENTROPY, use_sigmoid=True, loss_weight=5),
    ).eval()
    head.load_state_dict(default.state_dict())
    expected, actual = default.loss(inputs, samples), head.loss(inputs, samples)
    torch.testing.assert_close(actual["loss_layers"], 3 * expected["loss_layers"])
    torch.testing.assert_close(actual["loss_contour"], 5 * expected["loss_contour"])


def test_loss_reads_no_tensor_on_the_host():
    operators = set()

    class RecordOperators(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            operators.add(operator.overloadpacket.__name__)
            return operator(*arguments, **options or {})

    head = build_head(loss_decode=[CROSS_ENTROPY, dict(type="BatchedLovaszLoss")])
    inputs, samples = make_maps(4), make_samples(make_labels())
    with RecordOperators():
        head.loss(inputs, samples)
    assert "sort" in operators
    assert not operators & {"_local_scalar_dense", "nonzero", "index", "masked_select"}


@pytest.mark.parametrize("loss", [dict(type="LovaszLoss", reduction="none"), CROSS_ENTROPY])
def test_fully_ignored_crop_gives_zero_loss(loss):
    head = build_head(loss_decode=[loss])
    losses = head.loss(make_maps(4), make_samples(torch.full((2, 1, 84, 68), 255)))
    assert [value.item() for name, value in losses.items() if "loss" in name] == [0, 0, 0]


@pytest.mark.parametrize("seed", range(5))
def test_contour_targets_match_reference(seed):
    blocks = np.random.default_rng(seed).choice([0, 3, 4, 19, 255], (2, 5, 4))
    labels = blocks.repeat(4, axis=1).repeat(3, axis=2)
    targets, weights = compute_contour_targets(torch.from_numpy(labels))
    actual = torch.where(weights > 0, targets, 255)
    np.testing.assert_array_equal(actual, [*map(find_contours, labels)])
    assert weights[targets == 1].sum() == pytest.approx(labels.size / 2, rel=1e-4)


def test_three_levels_are_rejected():
    with pytest.raises(ValueError, match="four levels"):
        AttentiveDecoderHead([4, 4, 4], num_classes=7)


@pytest.mark.filterwarnings("ignore:Default ``avg_non_ignore``")
def test_docstring_example():
    assert doctest.testmod(attentive_head) == (0, 3)
