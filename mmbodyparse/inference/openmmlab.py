"""Any MMSeg segmentor and any top-down MMPose model, run by their own test pipelines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope

from mmbodyparse.checkpoints.matching import get_label_names
from mmbodyparse.errors import InputError

from .heatmaps import compute_input_boxes
from .interfaces import PoseOutputs, Segmentation
from .predictor import Predictor
from .streaming import map_by_shape


def convert_sample(sample: Any, decode_head: Any) -> Segmentation:
    """Convert a predicted `SegDataSample` to arrays at the size of its `seg_logits`."""
    from mmbodyparse.seg.segmentors.tta import get_probabilities

    probabilities = get_probabilities(sample, decode_head).cpu().numpy()
    if "person_candidates" not in sample:
        return Segmentation(probabilities)
    height, width = probabilities.shape[1:]
    scale = np.array([width, height, width, height, 1], np.float32)
    return Segmentation(probabilities, sample.person_candidates.float().cpu().numpy() * scale)


class MMSegParser:
    """A `Parser` from an MMSeg config and its checkpoint.

    Args:
        config: The config's path.
        checkpoint: The checkpoint's path or URL.
        device: A torch device; by default a GPU if there is one.
        options: Overrides of the config, as for `--cfg-options`.
    """

    def __init__(
        self,
        config: str | Path,
        checkpoint: str | Path,
        device: Any = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.predictor = Predictor(config, checkpoint, "mmseg", options).prepare_inference(device)
        self.classes = tuple(self.predictor.meta["classes"])
        self.palette = self.predictor.meta.get("palette")
        self.graph_settings = self.predictor.graph_settings
        self.device = str(self.predictor.device)
        with DefaultScope.overwrite_default_scope("mmseg"):
            self._pipeline_without_resize = Compose(
                [step for step in self.predictor.steps if "Resize" not in step["type"]]
            )

    def compute_input_area(self, image: np.ndarray) -> int:
        return self.predictor.preprocess_image(image)["inputs"][0].numel()

    def __call__(self, images: Sequence[np.ndarray], resize: bool = True) -> list[Segmentation]:
        pipeline = None if resize else self._pipeline_without_resize
        records = [self.predictor.preprocess_image(image, pipeline) for image in images]
        shapes = (record["inputs"].shape for record in records)
        samples = map_by_shape(self.predictor.predict, records, shapes)
        return [convert_sample(sample, self.predictor.model.decode_head) for sample in samples]


class MMPoseModel:
    """A `PoseModel` from the MMPose config of a top-down model and its checkpoint.

    Args:
        config: The config's path.
        checkpoint: The checkpoint's path or URL.
        device: A torch device; by default a GPU if there is one.
        flip_test: Average with the mirrored crop, at twice the time.
    """

    def __init__(
        self,
        config: str | Path,
        checkpoint: str | Path,
        device: Any = None,
        flip_test: bool = False,
    ) -> None:
        self.predictor = Predictor(config, checkpoint, "mmpose").prepare_inference(device)
        if self.predictor.cfg.test_dataloader.dataset.get("data_mode", "topdown") != "topdown":
            raise InputError(f"{config} is not a top-down model; pass its poses as `pose_file`.")
        self.predictor.model.test_cfg["flip_test"] = flip_test
        self.joints = get_label_names(self.predictor.meta)
        self.device = str(self.predictor.device)

    def __call__(self, crops: Sequence[np.ndarray]) -> PoseOutputs:
        boxes = np.array([[(0, 0, *crop.shape[1::-1])] for crop in crops], np.float32)
        samples = self.predictor(crops, bbox=boxes, bbox_score=np.ones((len(crops), 1), np.float32))

        def stack_field(name: str) -> np.ndarray | None:
            if name not in samples[0]:
                return None
            return torch.stack([sample.get(name) for sample in samples]).float().cpu().numpy()

        instances = [sample.pred_instances for sample in samples]
        keypoints = [np.column_stack([i.keypoints[0], i.keypoint_scores[0]]) for i in instances]
        input_boxes = compute_input_boxes(
            np.array([sample.input_center for sample in samples]),
            np.array([sample.input_scale for sample in samples]),
            samples[0].input_size,
        )
        return PoseOutputs(
            np.array(keypoints),
            input_boxes,
            stack_field("part_logits"),
            stack_field("ownership_logits"),
        )
