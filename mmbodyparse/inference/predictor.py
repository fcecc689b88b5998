"""A trained MMSeg or MMPose model that runs on arrays."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import MODELS, DefaultScope
from torch import nn

from mmbodyparse import _compat  # noqa: F401
from mmbodyparse.backbones import revert_sync_batchnorm
from mmbodyparse.backbones.lora import merge_lora
from mmbodyparse.checkpoints.matching import match_state_dict
from mmbodyparse.checkpoints.packed import read_checkpoint
from mmbodyparse.checkpoints.packed_format import check_preprocessing
from mmbodyparse.config import decodes_bfloat16, get_dataset_meta, get_preprocessing, load_config
from mmbodyparse.errors import InputError

_CUDNN_LOCK = threading.Lock()


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 instructions. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@contextmanager
def _disable_cudnn() -> Iterator[None]:
    """Use torch's own CUDA kernels. The setting is global, so one thread at a time changes it."""
    with _CUDNN_LOCK:
        was_enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
        try:
            yield
        finally:
            torch.backends.cudnn.enabled = was_enabled


class Predictor:
    """The model of a config, with the weights of a checkpoint that matches it.

    Args:
        config: The config's path.
        checkpoint: The checkpoint's path or URL.
        scope: The required `default_scope`, "mmseg" or "mmpose"; by default either.
        options: Overrides of the config, as for `--cfg-options`.

    Attributes:
        model: The model, in float32 on the CPU until `prepare_inference` is called.
        meta: The dataset metainfo of the checkpoint or, if it has none, of the config.
        preprocessing: The result of `get_preprocessing` for the config.
        steps: The config's test pipeline without the transforms that load files.
        graph_settings: The graph's settings that packed weights store; otherwise empty.
    """

    def __init__(
        self,
        config: str | Path,
        checkpoint: str | Path,
        scope: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.cfg = load_config(config, options)
        self.scope = self.cfg.default_scope
        if scope not in (None, self.scope):
            raise InputError(f"{config} has default_scope={self.scope!r}; expected {scope!r}.")
        saved = read_checkpoint(checkpoint)
        saved_meta = saved.get("meta", {})
        self.preprocessing = get_preprocessing(self.cfg)
        check_preprocessing(saved_meta.get("preprocessing"), self.preprocessing, checkpoint)
        self.steps = self.preprocessing["pipeline"]
        with (
            # Upstream warns about the arguments of its losses, which inference does not use.
            warnings.catch_warnings(action="ignore", category=UserWarning),
            DefaultScope.overwrite_default_scope(self.scope),
            torch.random.fork_rng(devices=[]),
        ):
            self.model = revert_sync_batchnorm(MODELS.build(self.cfg.model)).eval()
            self._pipeline = Compose(self.steps)
        self.meta = saved_meta.get("dataset_meta") or get_dataset_meta(self.cfg)
        self.model.load_state_dict(match_state_dict(self.model, saved, checkpoint))
        self.model.requires_grad_(False)
        self._has_depthwise_convolutions = any(
            isinstance(module, nn.Conv2d) and module.groups == module.in_channels > 1
            for module in self.model.modules()
        )
        self.graph_settings = saved_meta.get("graph_settings", {})
        self.device, self._uses_bfloat16 = torch.device("cpu"), False
        self._lock = threading.Lock()  # transforms and models may keep state between calls

    def prepare_inference(self, device: str | torch.device | None = None) -> Predictor:
        """Merge LoRA, move to `device` (by default a GPU if there is one), and select the dtype."""
        try:
            # With its index, since each thread has its own current device.
            self.device = torch.empty(0, device=device or get_device()).device
        except (RuntimeError, AssertionError, TypeError) as error:
            raise InputError(f"device={device!r} cannot be used: {error}") from error
        merge_lora(self.model)
        self.model.to(self.device)
        self._uses_bfloat16 = has_fast_bfloat16(self.device) and decodes_bfloat16(self.cfg)
        if self._uses_bfloat16:  # otherwise autocast converts the largest weights at every call
            for module in self.model.modules():
                if type(module) is nn.Linear:
                    module.bfloat16()
        return self

    def run_inference[R](self, function: Callable[..., R], *arguments: Any) -> R:
        """Call `function` without gradients, in the selected dtype, and one thread at a time."""
        autocast = torch.autocast(self.device.type, torch.bfloat16, self._uses_bfloat16)
        # With cuDNN, MobileNetV3's depthwise convolutions make a list eight times as slow.
        uses_native_kernels = self.device.type == "cuda" and self._has_depthwise_convolutions
        kernels = _disable_cudnn() if uses_native_kernels else nullcontext()
        with self._lock, torch.no_grad(), autocast, kernels:
            return function(*arguments)

    def preprocess_image(
        self, image: np.ndarray, pipeline: Compose | None = None, **fields: Any
    ) -> dict[str, Any]:
        """Apply `pipeline`, by default that of `steps`, to an RGB image and additional fields."""
        record = dict(
            self.meta,
            img=np.ascontiguousarray(image[..., ::-1]),
            img_path=None,
            img_shape=image.shape[:2],
            ori_shape=image.shape[:2],
            **fields,
        )
        with self._lock:
            return (pipeline or self._pipeline)(record)

    def predict(self, records: Sequence[dict[str, Any]]) -> list:
        """Return the framework's data samples for equally shaped results of `preprocess_image`."""
        return self.run_inference(self.model.test_step, pseudo_collate(records))

    def __call__(self, images: Sequence[np.ndarray], **fields: Iterable) -> list:
        """Return the data samples for RGB images. Each of `fields` has one value per image."""
        return self.predict(
            [
                self.preprocess_image(image, **dict(zip(fields, values, strict=True)))
                for image, *values in zip(images, *fields.values(), strict=True)
            ]
        )
