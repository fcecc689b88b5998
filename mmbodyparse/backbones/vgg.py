"""VGG16 up to fc7, HCRN's first backbone."""

import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor

from .timm_base import BaseTimmBackbone


@MODELS.register_module()
class VGG16FC7(BaseTimmBackbone):
    """VGG16 with fc6 and fc7 as convolutions.

    The last pooling layer has stride 1, and fc6 is dilated to keep its receptive field.

    Args:
        pretrained: Whether `init_weights` loads torchvision's ImageNet weights.
    """

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__("vgg16.tv_in1k", pretrained, num_classes=0)
        self.feature_channels = [self.model.pre_logits.fc2.out_channels]

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """Map normalized images (B,3,H,W) to one feature map (B,4096,H/16,W/16)."""
        features = self.model.features[:-1](self.renormalize_images(images))
        features = F.max_pool2d(features, 3, stride=1, padding=1)
        fc6, fc7 = self.model.pre_logits.fc1, self.model.pre_logits.fc2
        features = F.conv2d(features, fc6.weight, fc6.bias, padding=6, dilation=2)
        return (fc7(features.relu()).relu(),)
