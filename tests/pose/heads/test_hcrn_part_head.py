import pytest
import torch
import torch.nn.functional as F
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData, PixelData
from mmpose.structures import PoseDataSample
from mmseg.models.losses import LovaszLoss

from mmbodyparse.checkpoints.matching import match_state_dict
from mmbodyparse.errors import InputError
from mmbodyparse.pose import HCRNHead, HCRNPartHead

CODEC = dict(type="UDPHeatmap", input_size=(48, 64), heatmap_size=(6, 8), sigma=1)
OPTIONS = dict(deconv_out_channels=(8,), deconv_kernel_sizes=(4,), radius=2, decoder=CODEC)


@pytest.fixture(autouse=True)
def _use_mmpose_scope():
    with DefaultScope.overwrite_default_scope("mmpose"):
        yield


def build_head():
    torch.manual_seed(0)
    head = HCRNPartHead(4, (8, 8), predict_ownership=True, **OPTIONS)
    return head.eval(), [torch.randn(2, 4, 4, 3)]


def test_losses_match_reference():
    head, features = build_head()
    targets = torch.stack([torch.randint(8, (2, 16, 12)), torch.randint(2, (2, 16, 12))], dim=1)
    targets[torch.rand(targets.shape) < 0.3] = 255
    samples = [
        PoseDataSample(
            gt_fields=PixelData(heatmaps=torch.rand(14, 8, 6)),
            gt_instance_labels=InstanceData(
                keypoint_weights=torch.ones(1, 14), part_targets=x[None]
            ),
        )
        for x in targets.byte()
    ]
    losses, outputs = head.loss(features, samples), head.forward_outputs(features)
    (labels, ownership), logits = targets.unbind(1), outputs["part_logits"]
    labels = torch.where(labels == 7, 255, labels)  # skirts are ignored
    lovasz = LovaszLoss(reduction="none")(logits, labels.contiguous(), ignore_index=255)
    expected = F.cross_entropy(logits, labels, ignore_index=255) + lovasz
    torch.testing.assert_close(losses["loss_parts"], 2 * expected)
    is_labeled = ownership != 255
    scores = outputs["ownership_logits"][:, 0][is_labeled].sigmoid()
    expected = F.binary_cross_entropy(scores, ownership[is_labeled].float())
    torch.testing.assert_close(losses["loss_ownership"], 2 * expected)


def test_flip_test_averages_mirrored_maps():
    head, features = build_head()
    mirrored = [torch.randn_like(features[0])]
    samples = [PoseDataSample(metainfo=dict(flip_indices=list(range(14)))) for _ in range(2)]
    with torch.no_grad():
        head.predict([features, mirrored], samples, dict(flip_test=True))
    for name in ("part_logits", "ownership_logits"):
        first, second = (head.forward_outputs(x)[name] for x in (features, mirrored))
        torch.testing.assert_close(samples[1].get(name), (first + second.flip(3))[1] / 2)


def test_part_branch_may_be_missing_only_when_fine_tuning():
    model = torch.nn.ModuleDict(dict(head=build_head()[0]))
    plain = torch.nn.ModuleDict(dict(head=HCRNHead(4, **OPTIONS))).state_dict()
    assert match_state_dict(model, plain, "plain.pth", fine_tuning=True).keys() == plain.keys()
    with pytest.raises(InputError, match=r"head\.auxiliary_head"):
        match_state_dict(model, plain, "plain.pth")


def test_plain_head_drops_the_part_branch_and_the_ownership_layer():
    plain = torch.nn.ModuleDict(dict(head=HCRNHead(4, **OPTIONS)))
    saved = torch.nn.ModuleDict(dict(head=build_head()[0])).state_dict()
    assert match_state_dict(plain, saved, "parts.pth").keys() == plain.state_dict().keys()
