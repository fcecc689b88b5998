from types import SimpleNamespace

import pytest
import torch
from mmengine.model import BaseModule
from mmengine.structures import PixelData
from torch import nn

from mmbodyparse.seg.segmentors.tta import (
    PartTTAModel,
    configure_tta,
    get_probabilities,
    set_prediction,
)

# isort: split
from mmseg.datasets import LIPDataset
from mmseg.models import SegTTAModel
from mmseg.models.decode_heads import Mask2FormerHead, MaskFormerHead, SideAdapterCLIPHead
from mmseg.structures import SegDataSample


def make_sample(outputs, **metainfo):
    seg_logits = PixelData(data=torch.as_tensor(outputs).view(-1, 1, 1))
    return SegDataSample(seg_logits=seg_logits, metainfo=metainfo)


def make_head_subclass(head_class):
    """Return an instance with no layers, which needs neither MMDetection nor weights."""
    return type("CustomHead", (head_class,), dict(__init__=BaseModule.__init__))()


def make_segmentor(decode_head=None):
    segmentor = nn.Module()
    segmentor.decode_head, segmentor.test_step = decode_head, None
    return segmentor


@pytest.mark.parametrize("head_class", [Mask2FormerHead, MaskFormerHead, SideAdapterCLIPHead])
def test_scores_are_normalized_not_softmaxed(head_class):
    head = make_head_subclass(head_class)
    for scores, expected in (([0.0, 1.5, 0.5], [0, 0.75, 0.25]), ([0.0, 0.0], [0.5, 0.5])):
        probabilities = get_probabilities(make_sample(scores), head)
        assert probabilities.flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("head", "channel_count", "expected_label"),
    [
        (nn.Identity(), 2, 0),
        (nn.ModuleList([nn.Identity(), make_head_subclass(MaskFormerHead)]), 2, 0),
        (SimpleNamespace(threshold=0.3), 1, 1),
    ],
)
def test_set_prediction_inverts_get_probabilities(head, channel_count, expected_label):
    sample, probabilities = make_sample([0.0] * channel_count), torch.tensor([[[0.6]], [[0.4]]])
    set_prediction(sample, probabilities, head)
    torch.testing.assert_close(get_probabilities(sample, head), probabilities)
    assert sample.pred_sem_seg.data.item() == expected_label


@pytest.mark.parametrize(
    ("head", "encode"), [(None, torch.log), (make_head_subclass(Mask2FormerHead), lambda p: 2 * p)]
)
def test_tta_swaps_sides_and_stores_the_mean(head, encode):
    views = [
        make_sample(encode(torch.tensor(probabilities)), flip=flip, flip_pairs=[(1, 2)])
        for probabilities, flip in (([0.1, 0.6, 0.3], False), ([0.1, 0.1, 0.8], True))
    ]
    (merged,) = PartTTAModel(make_segmentor(head)).merge_preds([views])
    assert get_probabilities(merged, head).flatten().tolist() == pytest.approx([0.1, 0.7, 0.2])
    assert merged.pred_sem_seg.data.item() == 1


@pytest.mark.parametrize(
    ("swap_labels", "expected_label", "expected_message"),
    [(None, 15, "Left-arm <-> Right-arm"), ([(14, 1)], 1, "Left-arm <-> Hat")],
)
def test_stock_tta_swaps_sides_on_stock_lip_dataset(swap_labels, expected_label, expected_message):
    messages, flip = [], dict(type="RandomFlip", swap_seg_labels=swap_labels)
    runner = SimpleNamespace(
        model=SegTTAModel(make_segmentor()),
        cfg=dict(train_dataloader=dict(dataset=dict(pipeline=[flip]))),
        test_dataloader=SimpleNamespace(dataset=LIPDataset(lazy_init=True)),
        logger=SimpleNamespace(info=messages.append),
    )
    configure_tta(runner)
    configure_tta(runner)
    (merged,) = runner.model.merge_preds([[make_sample(torch.eye(20)[14], flip=True)]])
    assert merged.pred_sem_seg.data.item() == expected_label
    assert len(messages) == 1 and expected_message in messages[0]
