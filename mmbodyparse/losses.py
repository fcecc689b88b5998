"""Losses that both frameworks use, registered in MMEngine's root registry."""

from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class BatchedLovaszLoss(nn.Module):
    """The Lovász-Softmax loss (Berman et al. 2018) with one sort for all classes.

    It equals MMSeg's `LovaszLoss(reduction="none")`, which synchronizes with the host once per
    class. This form never does.

    Args:
        loss_weight: Multiplies the loss.
        loss_name: The key of the loss in the logs.
    """

    def __init__(self, loss_weight: float = 1.0, loss_name: str = "loss_lovasz") -> None:
        super().__init__()
        self.loss_weight, self.loss_name = loss_weight, loss_name

    def forward(
        self, logits: Tensor, labels: Tensor, ignore_index: int = 255, **kwargs: Any
    ) -> Tensor:
        """Average the loss over the classes that occur in `labels`.

        Args:
            logits: (B,C,H,W).
            labels: (B,H,W) class ids.
            ignore_index: The label of pixels that do not count.
            **kwargs: Unused arguments of MMSeg's loss interface.

        Returns:
            A scalar, which is 0 if every pixel is ignored.
        """
        probabilities = logits.softmax(dim=1).transpose(0, 1).flatten(1)
        labels = labels.flatten()
        class_ids = torch.arange(len(probabilities), device=labels.device)
        is_target = (labels == class_ids[:, None]).float()
        # Ignored pixels have error 0, so they sort last and add nothing.
        errors = (is_target - probabilities).abs() * (labels != ignore_index)
        with torch.no_grad():
            order = errors.argsort(dim=1, descending=True)
            target_counts = is_target.gather(1, order).cumsum(dim=1)
            totals = target_counts[:, -1:]
            ranks = torch.arange(1, len(labels) + 1, device=labels.device)
            jaccard = ranks / (totals + ranks - target_counts)
            increments = jaccard.diff(dim=1, prepend=torch.zeros_like(totals))
            is_present = totals > 0
            weights = torch.empty_like(errors).scatter_(1, order, increments * is_present)
        return self.loss_weight * (errors * weights).sum() / is_present.sum().clamp(min=1)
