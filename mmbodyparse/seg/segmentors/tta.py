"""Conversion between segmentor outputs and probabilities, and side-aware test-time augmentation."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from mmengine.structures import PixelData
from mmseg.models import SegTTAModel
from mmseg.models.decode_heads import Mask2FormerHead, MaskFormerHead, SideAdapterCLIPHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmbodyparse.seg.datasets.body_parts import describe_flip_pairs
from mmbodyparse.seg.datasets.transforms import find_swap_labels
from mmbodyparse.structures.classes import find_flip_pairs

_SCORE_HEADS = (Mask2FormerHead, MaskFormerHead, SideAdapterCLIPHead)
_EPSILON = 1e-30


def _get_last_head(decode_head: Any) -> Any:
    return decode_head[-1] if isinstance(decode_head, nn.ModuleList) else decode_head


def outputs_scores(decode_head: Any) -> bool:
    """Return whether the head stores non-negative class scores, not logits, in `seg_logits`."""
    head = _get_last_head(decode_head)
    return getattr(head, "outputs_scores", isinstance(head, _SCORE_HEADS))


def get_probabilities(sample: SegDataSample, decode_head: nn.Module | None = None) -> Tensor:
    """Convert a sample's `seg_logits` to class probabilities.

    Args:
        sample: A prediction of a segmentor.
        decode_head: The segmentor's `decode_head`. The outputs of MaskFormer, Mask2Former, SAN,
            their subclasses and any head with `outputs_scores = True` are divided by their sum.
            Those of other heads, or with None, are logits.

    Returns:
        Float32 probabilities (C, H, W). A head with one output channel gives two classes.
    """
    outputs = sample.seg_logits.data.float()
    if len(outputs) == 1:  # MMSeg has applied the sigmoid
        return torch.cat([1 - outputs, outputs])
    if outputs_scores(decode_head):
        scores = outputs.clamp(min=_EPSILON)
        return scores / scores.sum(dim=0)
    return outputs.softmax(dim=0)


def set_prediction(sample: SegDataSample, probabilities: Tensor, decode_head: Any = None) -> None:
    """Store probabilities in `seg_logits` and `pred_sem_seg`; the inverse of `get_probabilities`.

    Args:
        sample: The prediction to update.
        probabilities: Shape (C, H, W).
        decode_head: The segmentor's `decode_head`, which gives the meaning of `seg_logits` and,
            with one output channel, the threshold.
    """
    if len(sample.seg_logits.data) == 1:
        outputs = probabilities[1:]
        labels = (outputs > getattr(_get_last_head(decode_head), "threshold", 0.5)).long()
    else:
        is_scores = outputs_scores(decode_head)
        outputs = probabilities if is_scores else probabilities.clamp(min=_EPSILON).log()
        labels = probabilities.max(dim=0, keepdim=True).indices  # faster than argmax on a CPU
    sample.seg_logits, sample.pred_sem_seg = PixelData(data=outputs), PixelData(data=labels)


@MODELS.register_module()
class PartTTAModel(SegTTAModel):
    """`SegTTAModel` that swaps sides in flipped views and stores the mean in `seg_logits`.

    Args:
        flip_pairs: The class ids that swap under a flip. Defaults to each sample's `flip_pairs`.
        *args, **kwargs: As for `SegTTAModel`.
    """

    def __init__(
        self, *args: Any, flip_pairs: Sequence[Sequence[int]] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.flip_pairs = flip_pairs

    def _get_view_probabilities(self, view: SegDataSample) -> Tensor:
        probabilities = get_probabilities(view, self.module.decode_head)
        pairs = view.get("flip_pairs") if self.flip_pairs is None else self.flip_pairs
        if view.get("flip") and pairs:
            indices = torch.tensor(pairs, device=probabilities.device)
            probabilities[indices] = probabilities[indices.flip(1)]
        return probabilities

    def merge_preds(self, data_samples_list: Sequence[Sequence[SegDataSample]]) -> list:
        merged_samples = []
        for views in data_samples_list:
            # Only an unflipped view is certain to have unflipped ground truth.
            sample = next((view for view in views if not view.get("flip")), views[0])
            mean = sum(map(self._get_view_probabilities, views)) / len(views)
            set_prediction(sample, mean, self.module.decode_head)
            merged_samples.append(sample)
        return merged_samples


def configure_tta(runner: Runner) -> None:
    """Make a runner's test-time augmentation swap sides and keep the mean probabilities.

    Replaces a `SegTTAModel` by a `PartTTAModel`, and does nothing without either. The pairs are
    the first of: the model's `flip_pairs`, the training pipeline's `swap_seg_labels`, the test
    dataset's `flip_pairs`, and the pairs in its class names.

    Args:
        runner: A runner with a test dataloader.
    """
    is_wrapped = is_model_wrapper(runner.model)
    model = runner.model.module if is_wrapped else runner.model
    if type(model) is SegTTAModel:
        model = PartTTAModel(model.module)
        if is_wrapped:
            runner.model.module = model
        else:
            runner.model = model
    if not isinstance(model, PartTTAModel) or model.flip_pairs is not None:
        return
    metainfo = runner.test_dataloader.dataset.metainfo
    pairs = find_swap_labels(runner.cfg.get("train_dataloader"))
    if pairs is None:
        pairs = metainfo.get("flip_pairs", find_flip_pairs(metainfo["classes"]))
    model.flip_pairs = pairs
    runner.logger.info(f"TTA: {describe_flip_pairs(pairs, metainfo['classes'])}")
