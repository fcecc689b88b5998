"""What the pipeline requires of a parser and a pose model, whichever runtime executes them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Segmentation(NamedTuple):
    """A parser's output for one image.

    Attributes:
        probabilities: (C,H,W) float32, at the size of the image.
        candidates: (M,5) person boxes x0, y0, x1, y1 in pixels and their scores, before
            thresholding and NMS; None if the parser has no detection head.
    """

    probabilities: np.ndarray
    candidates: np.ndarray | None = None


class PoseOutputs(NamedTuple):
    """A pose model's outputs for N crops, in the pixel coordinates of each crop.

    Attributes:
        keypoints: (N,K,3) x, y and score, in the model's joint order.
        input_boxes: (N,4) the xyxy region that the network input covers, including its padding.
        part_logits: (N,C,h,w), whose cells tile `input_boxes`; None if the model has none.
        ownership_logits: (N,1,h,w) likewise.
    """

    keypoints: np.ndarray
    input_boxes: np.ndarray
    part_logits: np.ndarray | None = None
    ownership_logits: np.ndarray | None = None


class Parser(Protocol):
    """A segmentation model. Its methods may be called from several threads."""

    classes: tuple[str, ...]
    palette: Sequence[Sequence[int]] | None
    graph_settings: Mapping[str, Any]
    device: str

    def compute_input_area(self, image: np.ndarray) -> int:
        """Return the number of pixels to which the model resizes `image`."""

    def __call__(self, images: Sequence[np.ndarray], resize: bool = True) -> list[Segmentation]:
        """Segment RGB uint8 images (H,W,3); with `resize=False`, at their own size."""


class PoseModel(Protocol):
    """A top-down pose model. It may be called from several threads."""

    joints: list[str]
    device: str

    def __call__(self, crops: Sequence[np.ndarray]) -> PoseOutputs:
        """Estimate one pose in each of one or more RGB uint8 crops (H,W,3)."""
