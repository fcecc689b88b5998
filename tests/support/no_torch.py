"""Code to prepend to a script, after which it cannot import torch or OpenMMLab."""

NO_TORCH_PRELUDE = """
import sys
for name in ("torch", "torchvision", "timm", "mmengine", "mmcv", "mmseg", "mmpose", "mmdet"):
    sys.modules[name] = None
"""
