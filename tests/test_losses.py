import pytest
import torch
from mmseg.models.losses import LovaszLoss

from mmbodyparse.losses import BatchedLovaszLoss


@pytest.mark.parametrize("seed", range(6))
def test_lovasz_matches_mmseg_in_value_and_gradient(seed):
    torch.manual_seed(seed)
    logits = torch.randn(2, 6, 9, 7, requires_grad=True)
    labels = torch.randint(2 + seed % 5, (2, 9, 7)).masked_fill(torch.rand(2, 9, 7) < 0.2, 255)
    actual = BatchedLovaszLoss(loss_weight=2)(logits, labels, ignore_index=255)
    expected = LovaszLoss(reduction="none", loss_weight=2)(logits, labels, ignore_index=255)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, logits) for x in (actual, expected)))


def test_lovasz_is_zero_if_every_pixel_is_ignored():
    assert BatchedLovaszLoss()(torch.randn(1, 3, 4, 4), torch.full((1, 4, 4), 255)) == 0
