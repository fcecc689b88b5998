"""Contour targets, computed from the labels on their own device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def compute_contour_targets(labels: Tensor, ignore_index: int = 255) -> tuple[Tensor, Tensor]:
    """Mark the pixels whose right or lower neighbor has another label.

    Args:
        labels: (B,H,W) class ids.
        ignore_index: Pixels with this label, and their eight neighbors, get the weight 0.

    Returns:
        Targets (B,H,W) of 0 or 1, and weights (B,H,W) with mean 1 that give contour pixels and
        all other pixels half of the total each.
    """
    is_contour = torch.zeros_like(labels, dtype=torch.bool)
    is_contour[:, :, :-1] = labels[:, :, :-1] != labels[:, :, 1:]
    is_contour[:, :-1] |= labels[:, :-1] != labels[:, 1:]
    is_valid = F.max_pool2d((labels == ignore_index).float(), 3, stride=1, padding=1) == 0
    positive, negative = is_contour & is_valid, ~is_contour & is_valid
    weights = positive / positive.sum().clamp(min=1) + negative / negative.sum().clamp(min=1)
    return positive.long(), weights * (labels.numel() / 2)
