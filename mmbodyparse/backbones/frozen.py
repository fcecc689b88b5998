"""A frozen encoder with a feature cache on disk, and the deterministic augmentation for it."""

import hashlib
import random
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmcv.transforms import BaseTransform, Compose
from mmengine.model import BaseModule
from mmengine.registry import MODELS, TRANSFORMS
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from mmbodyparse.fileio.writer import write_atomically

from .channels import infer_feature_channels


def _compute_digest(tensor: Tensor) -> bytes:
    data = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return hashlib.sha256(data).digest() + f"{tensor.shape}{tensor.dtype}".encode()


@MODELS.register_module()
class FrozenEncoder(BaseModule):
    """Freezes any backbone and caches its features during training.

    The cache key is a hash of the encoder's config and weights, the autocast dtype and the input
    tensor, so an entry is never stale. Use `FixedViews` so that inputs repeat.

    Args:
        encoder: The backbone's config.
        cache_dir: The cache directory; None disables the cache.
        max_gigabytes: The cache size above which no entries are added.
    """

    def __init__(
        self, encoder: dict, cache_dir: str | None = None, max_gigabytes: float = 30
    ) -> None:
        super().__init__()
        self.encoder = MODELS.build(encoder).requires_grad_(False)
        self.encoder.eval()
        self.feature_channels = infer_feature_channels(self.encoder)
        self.cache_dir = None if cache_dir is None else Path(cache_dir)
        self._config = repr(encoder).encode()
        self._versions: list[tuple[int, int]] = []
        self._weights_key = b""
        self._remaining_bytes = max_gigabytes * 1e9
        if self.cache_dir is not None:
            self._remaining_bytes -= sum(
                path.stat().st_size for path in self.cache_dir.glob("*.features")
            )

    def train(self, mode: bool = True) -> FrozenEncoder:
        super().train(mode)
        self.encoder.eval()
        return self

    def _compute_encoder_key(self, device: str) -> bytes:
        tensors = [*self.encoder.parameters(), *self.encoder.buffers()]
        versions = [(tensor.data_ptr(), tensor._version) for tensor in tensors]
        if versions != self._versions:
            self._versions = versions
            self._weights_key = hashlib.sha256(b"".join(map(_compute_digest, tensors))).digest()
        precision = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
        return self._config + self._weights_key + str(precision).encode()

    def _load_or_compute_features(self, image: Tensor, path: Path) -> list[Tensor]:
        """Return the feature maps of one image (3,H,W), each (1,h,w,C)."""
        try:
            stored = load_file(path, device=str(image.device))
            return [stored[str(level)] for level in range(len(stored))]
        except FileNotFoundError, SafetensorError:
            levels = [level.permute(0, 2, 3, 1).contiguous() for level in self.encoder(image[None])]
        if self._remaining_bytes > 0:
            data = save({str(index): level.clone() for index, level in enumerate(levels)})
            write_atomically(path, data)
            self._remaining_bytes -= len(data)
        return levels

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Map normalized images (B,3,H,W) to the encoder's feature maps (B,C,h,w)."""
        # Inputs repeat only in training, and inference must not write user data to disk.
        if self.cache_dir is None or not self.training:
            return tuple(self.encoder(images))
        key = self._compute_encoder_key(images.device.type)
        names = [hashlib.sha256(key + _compute_digest(image)).hexdigest() for image in images]
        image_features = [
            self._load_or_compute_features(image, self.cache_dir / f"{name}.features")
            for image, name in zip(images, names, strict=True)
        ]
        return tuple(
            torch.cat(level).permute(0, 3, 1, 2) for level in zip(*image_features, strict=True)
        )


@TRANSFORMS.register_module()
class FixedViews(BaseTransform):
    """Runs random transforms with one of `num_views` fixed seeds for each sample.

    Args:
        transforms: Transforms that draw from the global generators of NumPy or Python.
        num_views: The number of distinct outputs for each sample.
    """

    def __init__(self, transforms: Sequence[dict], num_views: int = 2) -> None:
        self.transforms = Compose(list(transforms))
        self.num_views = num_views

    def transform(self, results: dict[str, Any]) -> dict[str, Any] | None:
        view = np.random.randint(self.num_views)
        seed = zlib.crc32(f"{results['sample_idx']}/{view}".encode())
        numpy_state, python_state = np.random.get_state(), random.getstate()
        np.random.seed(seed)
        random.seed(seed)
        try:
            return self.transforms(results)
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)
