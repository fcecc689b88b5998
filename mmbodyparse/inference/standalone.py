"""A parser and a pose model that need only a `Network` and NumPy: no test pipeline, no OpenMMLab.

The pretrained models and exported bundles run through these, in ONNX Runtime or in torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import cv2
import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.structures.geometry import scale_size
from mmbodyparse.structures.names import find_flip_indices
from mmbodyparse.structures.resizing import resize_to_area

from .heatmaps import compute_input_boxes, decode_msra, decode_udp, warp_crops
from .interfaces import PoseOutputs, Segmentation
from .streaming import map_by_shape

_MIN_LOGIT = -60.0  # relative to the largest logit; keeps the softmax's sum above zero


class Network(Protocol):
    """Maps RGB uint8 images (B,H,W,3) to named float32 outputs, each with B rows."""

    device: str

    def __call__(self, images: np.ndarray) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class ModelSpec:
    """What surrounds a network, as JSON values.

    Attributes:
        labels: The names of the classes or joints.
        preprocessing: As in packed weights: the test `pipeline` and, for pose, the `codec`.
        palette: The RGB color of each class.
        graph_settings: Fields of `graph.Settings` that were selected for a parser.
    """

    labels: Sequence[str]
    preprocessing: Mapping[str, Any]
    palette: Sequence[Sequence[int]] | None = None
    graph_settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_metainfo(
        cls,
        dataset_meta: Mapping[str, Any],
        preprocessing: Mapping[str, Any],
        graph_settings: Mapping[str, Any],
    ) -> ModelSpec:
        """Build the spec from the fields of a `PackedHeader` or a `Predictor`."""
        labels = dataset_meta.get("classes") or dataset_meta["keypoint_id2name"].values()
        return cls(list(labels), preprocessing, dataset_meta.get("palette"), graph_settings)

    def get_steps(self, *supported_types: str) -> dict[str, Mapping[str, Any]]:
        """Return the pipeline's transforms by type, or raise `InputError` if one is unsupported."""
        steps = {step["type"].rpartition(".")[2]: step for step in self.preprocessing["pipeline"]}
        for name in steps:
            if name not in supported_types and not name.startswith("Pack"):
                raise InputError(
                    f"The test pipeline has the transform {name}; a bundle supports only "
                    f"{list(supported_types)}. Use the config and its checkpoint instead."
                )
        return steps


def _resize_planes(planes: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    resized = np.empty((len(planes), *size), np.float32)
    for source, target in zip(planes, resized, strict=True):
        cv2.resize(source, size[::-1], target)
    return resized


def _convert_outputs(outputs: Mapping[str, np.ndarray], size: tuple[int, ...]) -> Segmentation:
    """Convert one image's `seg_logits` or `probabilities`, and candidates, to `size` (H,W)."""
    if "seg_logits" in outputs:
        logits = outputs["seg_logits"]
        probabilities = _resize_planes((logits - logits.max(axis=0)).clip(_MIN_LOGIT), size)
        for plane in probabilities:
            cv2.exp(plane, plane)  # twice as fast as NumPy's
        probabilities *= 1 / probabilities.sum(axis=0)
    else:
        probabilities = _resize_planes(outputs["probabilities"], size)
        if len(probabilities) == 1:  # a binary head gives the foreground's probability
            probabilities = np.concatenate([1 - probabilities, probabilities])
    if "person_candidates" not in outputs:
        return Segmentation(probabilities)
    scale = np.array([*size[::-1], *size[::-1], 1], np.float32)
    return Segmentation(probabilities, outputs["person_candidates"] * scale)


class StandaloneParser:
    """A `Parser` whose test pipeline has at most a `ResizeToArea` or a `Resize`."""

    def __init__(self, network: Network, spec: ModelSpec) -> None:
        self.network, self.device = network, network.device
        self.classes, self.palette = tuple(spec.labels), spec.palette
        self.graph_settings = spec.graph_settings
        self._steps = spec.get_steps("ResizeToArea", "Resize")

    def _resize_image(self, image: np.ndarray) -> np.ndarray:
        if step := self._steps.get("ResizeToArea"):
            return resize_to_area(image, **{key: step[key] for key in step if key != "type"})
        if not (step := self._steps.get("Resize")):
            return image
        size = image.shape[1::-1]
        if step.get("scale"):
            target = np.broadcast_to(step["scale"], 2)
        else:
            target = np.multiply(size, step["scale_factor"])
        if step.get("keep_ratio"):
            return cv2.resize(image, scale_size(size, (np.sort(target) / np.sort(size)).min()))
        return cv2.resize(image, scale_size(target.tolist(), 1))

    def _run_batch(self, inputs: list[np.ndarray]) -> list[dict[str, np.ndarray]]:
        outputs = self.network(np.stack(inputs))
        return [{name: outputs[name][index] for name in outputs} for index in range(len(inputs))]

    def compute_input_area(self, image: np.ndarray) -> int:
        return self._resize_image(image)[..., 0].size

    def __call__(self, images: Sequence[np.ndarray], resize: bool = True) -> list[Segmentation]:
        inputs = [self._resize_image(image) if resize else image for image in images]
        outputs = map_by_shape(self._run_batch, inputs, (image.shape for image in inputs))
        pairs = zip(outputs, images, strict=True)
        return [_convert_outputs(output, image.shape[:2]) for output, image in pairs]


class StandalonePoseModel:
    """A `PoseModel` with Gaussian `UDPHeatmap` or `MSRAHeatmap` outputs."""

    def __init__(self, network: Network, spec: ModelSpec, flip_test: bool = False) -> None:
        self.network, self.device = network, network.device
        self.joints, self.flip_test = list(spec.labels), flip_test
        steps = spec.get_steps("GetBBoxCenterScale", "TopdownAffine")
        self._padding = steps["GetBBoxCenterScale"].get("padding", 1.25)
        self._input_size = tuple(steps["TopdownAffine"]["input_size"])
        self._use_udp = steps["TopdownAffine"].get("use_udp", False)
        match codec := spec.preprocessing.get("codec") or {}:
            case {"type": "UDPHeatmap"} if codec.get("heatmap_type", "gaussian") == "gaussian":
                self._decode = partial(
                    decode_udp, blur_kernel_size=codec.get("blur_kernel_size", 11)
                )
            case {"type": "MSRAHeatmap"} if not codec.get("unbiased"):
                self._decode = partial(decode_msra)
            case _:
                raise InputError(
                    f"The pose model has the codec {codec}; a bundle supports only Gaussian "
                    "UDPHeatmap and biased MSRAHeatmap. Use the config and its checkpoint instead."
                )

    def _run_mirrored(self, inputs: np.ndarray) -> dict[str, np.ndarray]:
        mirrored = self.network(np.ascontiguousarray(inputs[:, :, ::-1]))
        outputs = {name: maps[..., ::-1] for name, maps in mirrored.items()}
        heatmaps = outputs["heatmaps"] = outputs["heatmaps"][:, find_flip_indices(self.joints)]
        if not self._use_udp:  # MMPose's `shift_heatmap`
            heatmaps[..., 1:] = heatmaps[..., :-1]
        return outputs

    def __call__(self, crops: Sequence[np.ndarray]) -> PoseOutputs:
        inputs, centers, scales = warp_crops(crops, self._input_size, self._padding, self._use_udp)
        outputs = self.network(inputs)
        if self.flip_test:
            mirrored = self._run_mirrored(inputs)
            outputs = {name: (outputs[name] + mirrored[name]) / 2 for name in outputs}
        keypoints = self._decode(outputs["heatmaps"])
        keypoints[..., :2] = (keypoints[..., :2] - 0.5) * scales[:, None] + centers[:, None]
        return PoseOutputs(
            keypoints,
            compute_input_boxes(centers, scales, self._input_size),
            outputs.get("part_logits"),
            outputs.get("ownership_logits"),
        )
