"""Infers a backbone's output channels, so that configs need not repeat them."""

import torch
from torch import nn


@torch.no_grad()
def infer_feature_channels(backbone: nn.Module, neck: nn.Module | None = None) -> list[int]:
    """Return the channel count of each feature map of `backbone`, after `neck` if there is one.

    This package's backbones declare `feature_channels`. MMSeg's and MMPose's backbones and necks
    have no such attribute, so they are run on a blank image.
    """
    if neck is None and hasattr(backbone, "feature_channels"):
        return list(backbone.feature_channels)
    features = torch.zeros(1, 3, 128, 128)
    for module in (backbone,) if neck is None else (backbone, neck):
        was_training = module.training
        module.eval()
        features = module(features)
        module.train(was_training)
    levels = [features] if isinstance(features, torch.Tensor) else features
    return [level.shape[1] for level in levels]
