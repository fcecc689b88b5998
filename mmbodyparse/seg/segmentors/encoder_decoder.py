"""MMSeg's encoder-decoder, with inferred head channels and an optional person detector."""

from typing import Any

from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor

from mmbodyparse.backbones import infer_feature_channels, match_pretrained_normalization
from mmbodyparse.seg.decode_heads.person_head import PersonDetectionHead


@MODELS.register_module()
class BodyPartSegmentor(EncoderDecoder):
    """An `EncoderDecoder` whose heads may omit `in_channels`.

    A timm backbone receives the normalization of its pretrained weights.

    If `auxiliary_head` is a `PersonDetectionHead`, `predict` also sets `person_candidates` (M,5)
    on each sample: boxes as fractions of the image, and their scores.

    Args:
        freeze_parser: Train only the `PersonDetectionHead`, and leave the masks unchanged.
        *args, **kwargs: As for `EncoderDecoder`.
    """

    def __init__(self, *args: Any, freeze_parser: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        match_pretrained_normalization(self)
        self.freeze_parser = freeze_parser
        if freeze_parser:
            if not self.with_person_head:
                raise ValueError(
                    "freeze_parser=True needs a PersonDetectionHead as auxiliary_head."
                )
            self.requires_grad_(False).auxiliary_head.requires_grad_(True)

    def train(self, mode: bool = True) -> BodyPartSegmentor:
        """Set the mode. A frozen parser stays in evaluation mode, which keeps its statistics."""
        super().train(mode)
        for child in self.children():
            if self.freeze_parser and child is not self.auxiliary_head:
                child.eval()
        return self

    def _decode_head_forward_train(self, inputs: list[Tensor], data_samples: list) -> dict:
        if self.freeze_parser:
            return {}
        return super()._decode_head_forward_train(inputs, data_samples)

    def _fill_in_channels(self, head: dict) -> dict:
        if head.get("in_channels") is not None:
            return head
        channels = infer_feature_channels(self.backbone, getattr(self, "neck", None))
        index = head.get("in_index", range(len(channels)))
        selected = channels[index] if isinstance(index, int) else [channels[i] for i in index]
        return {**head, "in_channels": selected}

    def _init_decode_head(self, decode_head: dict) -> None:
        super()._init_decode_head(self._fill_in_channels(decode_head))

    def _init_auxiliary_head(self, auxiliary_head: dict | list | None) -> None:
        if isinstance(auxiliary_head, dict):
            auxiliary_head = self._fill_in_channels(auxiliary_head)
        super()._init_auxiliary_head(auxiliary_head)

    @property
    def with_person_head(self) -> bool:
        """Whether the model detects people."""
        return isinstance(getattr(self, "auxiliary_head", None), PersonDetectionHead)

    def forward_outputs(self, images: Tensor) -> dict[str, Tensor]:
        """Run the network without post-processing, in a form that ONNX can trace.

        Args:
            images: Normalized images (B,3,H,W).

        Returns:
            `seg_logits` (B,C,h,w) and, with a person head, `person_candidates` (B,M,5).
        """
        features = self.extract_feat(images)
        outputs = dict(seg_logits=self.decode_head(features))
        if self.with_person_head:
            outputs["person_candidates"] = self.auxiliary_head(features)
        return outputs

    def predict(self, inputs: Tensor, data_samples: list | None = None) -> list:
        """As `EncoderDecoder.predict`. Sliding-window and padded inference detect no people."""
        is_whole_image = (self.test_cfg or {}).get("mode") == "whole" and data_samples is not None
        if not (self.with_person_head and is_whole_image) or any(
            any(sample.get("img_padding_size", ())) for sample in data_samples or ()
        ):
            return super().predict(inputs, data_samples)
        outputs = self.forward_outputs(inputs)
        metainfos = [sample.metainfo for sample in data_samples or ()]
        logits = self.decode_head.predict_by_feat(outputs["seg_logits"], metainfos)
        samples = self.postprocess_result(logits, data_samples)
        for sample, candidates in zip(samples, outputs["person_candidates"], strict=True):
            if sample.get("flip"):  # `postprocess_result` has undone the flip of the logits
                axis = int(sample.flip_direction != "horizontal")
                candidates[:, [axis, axis + 2]] = 1 - candidates[:, [axis + 2, axis]]
            sample.person_candidates = candidates
        return samples
