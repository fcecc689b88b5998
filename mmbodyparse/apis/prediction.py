"""The networks' outputs for one image, with everything that turns them into a result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmbodyparse import graph
from mmbodyparse.inference.people import People
from mmbodyparse.inference.pipeline import refine_probabilities
from mmbodyparse.structures.classes import ClassMapping

from .result import ParseResult


class Prediction(NamedTuple):
    """Refers to no model, so another process can build the result.

    Attributes:
        image: The working image, RGB uint8 (h,w,3).
        original_size: (H,W) of the input image.
        probabilities: The parser's (C,h,w).
        people: The people of the working image.
        settings: The graph's settings, or None to skip the graph.
        bones: The bone table of the parser's classes.
        mapping: From the parser's classes to those of the result.
        palette: The color of each class of the result.
        result_bones: The bone table of the result's classes.
    """

    image: np.ndarray
    original_size: tuple[int, int]
    probabilities: np.ndarray
    people: People
    settings: graph.Settings | None
    bones: graph.BoneTable
    mapping: ClassMapping
    palette: Sequence[Sequence[int]]
    result_bones: graph.BoneTable

    def build_result(self) -> ParseResult:
        """Solve the graph, and map the classes."""
        probabilities, classes = self.probabilities, self.mapping.classes
        if self.settings is not None:
            probabilities = refine_probabilities(
                self.image, probabilities, self.people, self.bones, self.settings
            )
        if classes != self.mapping.source_classes:
            probabilities = self.mapping.map_probabilities(probabilities)
        return ParseResult(
            probabilities, self.people, self.original_size, classes, self.palette, self.result_bones
        )
