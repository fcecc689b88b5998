"""Batched inference of the parser that labels images without part masks."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

import mmbodyparse.engine
import mmbodyparse.seg  # noqa: F401
from mmbodyparse.fileio.images import read_image
from mmbodyparse.structures.geometry import scale_size

_BATCH_SIZE = 16
_PAD_VALUE = 116


def load_square_batch(paths: Sequence[Path], side: int) -> tuple[torch.Tensor, list[np.ndarray]]:
    """Return BGR images (B,3,side,side), and the fractions of width and height that each fills."""
    batch, fractions = np.full((len(paths), side, side, 3), _PAD_VALUE, np.uint8), []
    for square, path in zip(batch, paths, strict=True):
        image = read_image(path)
        width, height = scale_size(image.shape[1::-1], side / max(image.shape[:2]))
        square[:height, :width] = cv2.resize(image, (width, height))[..., ::-1]
        fractions.append(np.divide((width, height), side))
    return torch.from_numpy(batch).permute(0, 3, 1, 2), fractions


def load_teacher(config: str, checkpoint: str) -> torch.nn.Module:
    from mmengine.device import get_device
    from mmengine.model import revert_sync_batchnorm
    from mmseg.apis import init_model

    return revert_sync_batchnorm(init_model(config, checkpoint, device=get_device()))


@torch.no_grad()
def predict_probabilities(
    model: torch.nn.Module, paths: Sequence[Path], side: int, flip: bool, num_workers: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each image's padded probabilities (h,w,C), and the fractions that the image fills."""
    collate = partial(load_square_batch, side=side)
    loader = DataLoader(paths, _BATCH_SIZE, num_workers=num_workers, collate_fn=collate)
    for batch, fractions in loader:
        images = model.data_preprocessor(dict(inputs=batch))["inputs"]
        with torch.autocast(images.device.type, torch.bfloat16, enabled=images.is_cuda):
            maps = model(images, mode="tensor").softmax(dim=1)
            if flip:
                maps = (maps + model(images.flip(3), mode="tensor").softmax(dim=1).flip(3)) / 2
        yield from zip(maps.permute(0, 2, 3, 1).contiguous().cpu().numpy(), fractions, strict=True)
