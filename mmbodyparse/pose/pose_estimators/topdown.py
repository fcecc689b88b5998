"""MMPose's top-down estimator, with the head's input channels inferred from the backbone."""

from typing import Any

from mmpose.models import TopdownPoseEstimator
from mmpose.registry import MODELS
from torch import nn

from mmbodyparse.backbones import (
    convert_sync_batchnorm_if_distributed,
    infer_feature_channels,
    match_pretrained_normalization,
)


@MODELS.register_module()
class BodyPoseEstimator(TopdownPoseEstimator):
    """A `TopdownPoseEstimator` whose `head` may omit `in_channels`.

    A timm backbone receives the normalization of its pretrained weights. In a multi-GPU job the
    model uses SyncBN, for which MMPose's heads have no argument.

    Args:
        backbone: The backbone's config.
        head: The head's config.
        **kwargs: As for `TopdownPoseEstimator`.
    """

    def __init__(self, backbone: dict, head: dict, **kwargs: Any) -> None:
        super().__init__(backbone, head=dict(type=nn.Identity), **kwargs)
        if head.get("in_channels") is None:
            channels = infer_feature_channels(self.backbone, getattr(self, "neck", None))
            head = {**head, "in_channels": channels[-1]}
        self.head = MODELS.build(head)
        self.head.test_cfg = self.test_cfg.copy()
        match_pretrained_normalization(self)
        convert_sync_batchnorm_if_distributed(self)
