import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope
from mmengine.structures import PixelData
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torchvision.ops import box_iou, generalized_box_iou

from mmbodyparse.config import load_config
from mmbodyparse.seg import PersonDetectionHead
from mmbodyparse.seg.datasets.person_targets import compute_person_targets


def make_person_ids():
    person_ids = np.zeros((48, 64), np.uint8)
    person_ids[8:40, 8:24], person_ids[16:32, 32:56], person_ids[:8, 56:] = 1, 7, 255
    return person_ids


def build_head():
    torch.manual_seed(0)
    sizes = [(12, 16), (6, 8), (3, 4), (2, 2)]
    head = PersonDetectionHead([4] * 4, channels=16, norm_cfg=dict(type="BN"))
    return head, [torch.randn(1, 4, *size) for size in sizes]


def make_samples():
    targets = torch.from_numpy(compute_person_targets(make_person_ids(), 8))
    return [SegDataSample(gt_people=PixelData(data=targets))]


def test_targets_hold_boxes_centerness_and_weights():
    targets = compute_person_targets(make_person_ids(), 8)
    np.testing.assert_allclose(targets[:4, 1, 1], [8 / 64, 8 / 48, 24 / 64, 40 / 48])
    np.testing.assert_allclose(targets[:4, 3, 6], [32 / 64, 16 / 48, 56 / 64, 32 / 48])
    side = np.exp(-((1 / 3 / 0.3) ** 2) / 2)  # one cell from the center of three
    np.testing.assert_allclose(targets[4, 2:4, 4:7], [[side, 1, side]] * 2, rtol=1e-5)
    np.testing.assert_allclose(targets[5, 2, 5], (2 + 4 * side) ** -0.5, rtol=1e-5)
    assert targets[4:, 0, 0].tolist() == [0, 0.25] and targets[4:, 0, 7].tolist() == [0, 0]


def test_losses_match_torchvision_reference():
    head, inputs = build_head()
    head.final_layer.bias.data[:4] = -1  # boxes inside the image, which `forward` does not clip
    samples = make_samples()
    losses, candidates = head.eval().loss(inputs, samples), head(inputs)[0]
    targets = samples[0].gt_people.data.flatten(1).T
    boxes, scores, centerness, weights = candidates[:, :4], candidates[:, 4], *targets[:, 4:].T
    quality = centerness * box_iou(boxes, targets[:, :4]).diagonal()
    entropy = -quality * scores.log() - (1 - quality) * (1 - scores).log()
    box_errors = 1 - generalized_box_iou(boxes, targets[:, :4]).diagonal()
    normalizer = weights @ centerness
    expected = dict(
        loss_score=0.5 * weights @ ((scores - quality) ** 2 * entropy) / normalizer,
        loss_box=0.7 * (weights * centerness) @ box_errors / normalizer,
    )
    torch.testing.assert_close(losses, expected)


def test_missing_targets_name_the_fix():
    head, inputs = build_head()
    with pytest.raises(ValueError, match="auxiliary_head=None"):
        head.loss(inputs, [SegDataSample()])


def test_prediction_keeps_logits_and_unflips_candidates():
    config = load_config("quickstart.py").model
    config.auxiliary_head = dict(type="PersonDetectionHead", channels=8)
    with DefaultScope.overwrite_default_scope("mmseg"):
        model = MODELS.build(config).eval()
    images, shapes = torch.randn(1, 3, 64, 96), dict(ori_shape=(32, 48), img_shape=(64, 96))
    flip = dict(shapes, flip=True, flip_direction="horizontal")
    with torch.no_grad():
        (plain,) = model.predict(images, [SegDataSample(metainfo=shapes)])
        (flipped,) = model.predict(images, [SegDataSample(metainfo=flip)])
        model.auxiliary_head = None
        (stock,) = model.predict(images, [SegDataSample(metainfo=shapes)])
    torch.testing.assert_close(plain.seg_logits.data, stock.seg_logits.data)
    x0, y0, x1, y1, scores = plain.person_candidates.T
    assert len(scores) == 8 * 12 and "person_candidates" not in stock
    expected = torch.stack([1 - x1, y0, 1 - x0, y1, scores], dim=1)
    torch.testing.assert_close(flipped.person_candidates, expected)


def test_frozen_parser_trains_only_the_detector():
    config = load_config("quickstart.py").model
    config.update(auxiliary_head=dict(type="PersonDetectionHead", channels=8), freeze_parser=True)
    with DefaultScope.overwrite_default_scope("mmseg"):
        model = MODELS.build(config).train()
        with pytest.raises(ValueError, match="needs a PersonDetectionHead"):
            MODELS.build({**config, "auxiliary_head": None})
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    person_ids = np.pad(np.ones((32, 32), np.uint8), 16)
    targets = PixelData(data=torch.from_numpy(compute_person_targets(person_ids, 8)))
    optimizer = torch.optim.AdamW(model.parameters())
    losses = model.loss(torch.randn(2, 3, 64, 64), [SegDataSample(gt_people=targets)] * 2)
    sum(losses.values()).backward()
    optimizer.step()
    changed = [
        name for name, tensor in model.state_dict().items() if (tensor != before[name]).any()
    ]
    assert changed == [name for name in before if name.startswith("auxiliary_head.")]
