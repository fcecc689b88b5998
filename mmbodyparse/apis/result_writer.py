"""Encodes and writes the files of one result of `predict`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import MAX_JPEG_SIDE, encode_image, encode_label_map
from mmbodyparse.fileio.pose_files import make_pose_document
from mmbodyparse.fileio.writer import Output
from mmbodyparse.structures.classes import make_palette
from mmbodyparse.structures.geometry import scale_size
from mmbodyparse.visualization.drawing import draw_legend, draw_overlay

from .jobs import Job
from .prediction import Prediction
from .result import ParseResult

Task = tuple[Job, Output]
Outcome = tuple[Job, Exception | None]

_IDENTITY_PALETTE = np.array(make_palette(256), np.uint8)


def _encode_person_ids(result: ParseResult) -> bytes:
    if result.identities.max(initial=0) < 256:
        return encode_label_map(result.person_ids.astype(np.uint8), _IDENTITY_PALETTE)
    return encode_image(result.person_ids.astype(np.uint16), ".png")


def commit_output(job: Job, output: Output, write: Callable[[], None]) -> Outcome:
    """Call `write` in a transaction of `output`."""
    try:
        with output:
            write()
    except (InputError, OSError) as error:
        return job, error
    return job, None


@dataclass(frozen=True)
class ResultWriter:
    """Refers to no model, so it can run in another process.

    Attributes:
        pose: Write person ids and pose files.
        legend: Draw the class colors on overlays.
    """

    pose: bool = True
    legend: bool = False

    def draw_result(self, image: np.ndarray, result: ParseResult) -> np.ndarray:
        """Return the overlay of `result` on `image`."""
        identities = result.identities.tolist()
        overlay = draw_overlay(image, result.labels, result.palette, result.poses, identities)
        return draw_legend(overlay, result.classes, result.palette) if self.legend else overlay

    def write_result(self, job: Job, output: Output, result: ParseResult, **fields: Any) -> None:
        """Write everything but the overlay. `fields` describe the image in the pose file."""
        contents = dict(masks=encode_label_map(result.labels, result.palette))
        if self.pose:
            arrays = result.poses, result.scores, result.identities, result.boxes, result.person_ids
            contents["poses"] = json.dumps(make_pose_document(fields, *arrays)).encode()
            contents["person_ids"] = _encode_person_ids(result)
        for kind, content in contents.items():
            output.write_bytes(job.get_file(kind, fields.get("frame_id")), content)

    def _write_image(
        self, job: Job, output: Output, image: np.ndarray, result: ParseResult
    ) -> None:
        self.write_result(job, output, result, file_name=str(job.relative_path))
        overlay = self.draw_result(image, result)
        if (scale_factor := MAX_JPEG_SIDE / max(result.size)) < 1:
            overlay = cv2.resize(overlay, scale_size(result.size[::-1], scale_factor))
        output.write_bytes(job.get_file("overlays"), encode_image(overlay, ".jpg"))

    def finish_image(self, item: tuple[Task, Any, Prediction | None]) -> Outcome:
        """Solve the graph of one image, and commit its files.

        Args:
            item: The task, its image and its prediction; or the task, its error and None.
        """
        (job, output), image, prediction = item
        if prediction is None:
            return job, image
        write = partial(self._write_image, job, output, image, prediction.build_result())
        return commit_output(job, output, write)
