"""A model as a function from RGB images to named tensors, for a torch device and for export."""

import numpy as np
import torch
from torch import Tensor, nn

from .predictor import Predictor


class InferenceModule(nn.Module):
    """Normalizes images, and runs the model of `predictor` without its post-processing.

    The input is RGB (B,3,H,W) from 0 to 255. A segmentor outputs `seg_logits` and a pose
    estimator `heatmaps`, with whatever else the model's or head's `forward_outputs` returns.
    """

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.model, self.is_segmentor = predictor.model, predictor.scope == "mmseg"
        options = predictor.preprocessing["normalization"] or {}
        self.expects_bgr = not (options.get("bgr_to_rgb") or options.get("rgb_to_bgr"))
        for name, default in (("mean", 0.0), ("std", 1.0)):
            values = torch.tensor(options.get(name) or default, device=predictor.device)
            self.register_buffer(name, values.float().view(-1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        inputs = ((images.flip(1) if self.expects_bgr else images) - self.mean) / self.std
        if self.is_segmentor:
            if hasattr(self.model, "forward_outputs"):
                return self.model.forward_outputs(inputs)
            return dict(seg_logits=self.model._forward(inputs))
        features, head = self.model.extract_feat(inputs), self.model.head
        if hasattr(head, "forward_outputs"):
            return head.forward_outputs(features)
        return dict(heatmaps=head(features))


class TorchNetwork:
    """A `Network` on the device of a prepared `predictor`.

    Only uint8 images and the outputs, at the network's stride, cross to and from the device.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self.device = predictor, str(predictor.device)
        self._module = InferenceModule(predictor)

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]:
        batch = torch.from_numpy(images).to(self.device).permute(0, 3, 1, 2).float()
        # The copies wait for the device outside the lock, so another thread can queue its batch.
        outputs = self.predictor.run_inference(self._module, batch)
        return {name: maps.float().contiguous().cpu().numpy() for name, maps in outputs.items()}
