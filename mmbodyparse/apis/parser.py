"""`BodyParser`: from images to body parts and people."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np

from mmbodyparse import graph, zoo
from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import ImageLike, read_image
from mmbodyparse.graph.bones import Bones
from mmbodyparse.inference import pipeline
from mmbodyparse.inference.detection import DetectionSettings
from mmbodyparse.inference.host import get_thread_count, preserve_global_state
from mmbodyparse.inference.loading import load_parser, load_pose_model
from mmbodyparse.inference.people import People
from mmbodyparse.inference.streaming import group_into_batches, map_in_threads
from mmbodyparse.structures.classes import ClassMapping, make_palette

from .prediction import Prediction
from .result import ParseResult

MIN_RESOLUTION, MAX_RESOLUTION = 32, 4096
_MAX_THREADS = 12  # for each stage; limits the number of images in memory
_MIN_PERSON_SIDE = 24  # pixels at `resolution`
_PATH = (str, os.PathLike)


class _Input(NamedTuple):
    """A working image, and the image that it was reduced from."""

    image: np.ndarray
    original: np.ndarray


def _get_stage_thread_count() -> int:
    return min(get_thread_count(), _MAX_THREADS)


def _check_types(expected: str, types: tuple[type, ...], **arguments: Any) -> None:
    for name, value in arguments.items():
        if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
            raise InputError(f"{name} must be {expected}; got {value!r}.")


def _build_settings[T](settings_type: type[T], values: Mapping[str, Any]) -> T:
    """Build a dataclass, with `InputError` for unknown names and values of the wrong type."""
    names = [field.name for field in fields(settings_type)]  # type: ignore[arg-type]
    if unknown := [name for name in values if name not in names]:
        raise InputError(f"Unknown option {unknown[0]!r}; {settings_type.__name__} has {names}.")
    try:
        return settings_type(**values)
    except TypeError as error:
        raise InputError(f"A value in {dict(values)} has the wrong type: {error}") from error


def _create_tracker(fps: float) -> Callable[[ParseResult], ParseResult]:
    from mmbodyparse.inference.tracking import PersonTracker  # imports scipy.optimize

    _check_types("a number", (Real,), fps=fps)
    if not 0 < fps < np.inf:
        raise InputError(f"fps must be positive and finite; got {fps}.")
    tracker = PersonTracker(fps)
    return lambda result: replace(result, people=tracker.track_people(result.people))


class BodyParser:
    """Segments every person in an image into body parts, and estimates their poses.

    Args:
        model: "tiny", "small", "base", "large", or a directory from `mmbodyparse export`.
        refine: Refine the probabilities with the graph.
        device: A torch device; by default a GPU if there is one. On a CPU, pretrained models run
            in ONNX Runtime, without torch.
        pose: Find the people. If False, results have none, and the graph uses the image alone.
        resolution: The longer side in pixels at which an image is parsed, in overlapping tiles
            if it exceeds the model's input size. By default, that input size.
        class_map: Source class name to target name, to merge or rename classes in the results.
        config: An MMSeg config, in place of `model`.
        checkpoint: Its checkpoint.
        pose_config: The MMPose config of a top-down model, in place of the pretrained one.
        pose_checkpoint: Its checkpoint.
        bones: As for `mmbodyparse.graph.refine`; by default derived from the class names.
        settings: The graph's settings, or a mapping of those that differ from the model's own.
        flip_test: Also estimate each pose in the mirrored crop, at twice the time.
        **detection_options: `min_score`, `min_size` and `max_people` of `DetectionSettings`.

    Attributes:
        classes: The name of each class id in the results.
        palette: The RGB color of each class id in the results.
        settings: The graph's settings.
        bones: The bone table of the model's classes, before `class_map`.

    Raises:
        InputError: If an argument, a config or a weights file is invalid.

    Example:
        >>> parser = BodyParser("small", class_map={"lower_leg": "upper_leg"})
        >>> result = parser("photo.jpg")
        >>> arms = result.mask("upper_arm", "lower_arm")
        >>> person_counts = [len(r.poses) for r in parser.stream(["a.jpg", "b.jpg"])]
    """

    def __init__(
        self,
        model: str | Path = "small",
        refine: bool = True,
        device: Any = None,
        *,
        pose: bool = True,
        resolution: int | None = None,
        class_map: Mapping[str, str] | None = None,
        config: str | Path | None = None,
        checkpoint: str | Path | None = None,
        pose_config: str | Path | None = None,
        pose_checkpoint: str | Path | None = None,
        bones: Bones | None = None,
        settings: graph.Settings | Mapping[str, Any] | None = None,
        flip_test: bool = False,
        **detection_options: Any,
    ) -> None:
        none = type(None)
        _check_types("a name or a directory", _PATH, model=model)
        _check_types("a bool", (bool, np.bool_), refine=refine, pose=pose, flip_test=flip_test)
        _check_types("a path", (*_PATH, none), config=config, checkpoint=checkpoint)
        _check_types(
            "a path", (*_PATH, none), pose_config=pose_config, pose_checkpoint=pose_checkpoint
        )
        _check_types("an integer", (Integral, none), resolution=resolution)
        _check_types("a mapping", (Mapping, none), class_map=class_map)
        _check_types("a mapping or Settings", (Mapping, graph.Settings, none), settings=settings)
        _check_types("a name or a mapping", (str, Mapping, graph.BoneTable, none), bones=bones)
        if resolution is not None and not MIN_RESOLUTION <= resolution <= MAX_RESOLUTION:
            raise InputError(
                f"resolution must be from {MIN_RESOLUTION} to {MAX_RESOLUTION}; got {resolution}."
            )
        if not pose and (pose_config or pose_checkpoint):
            raise InputError("`pose_config` and `pose_checkpoint` cannot be used with pose=False.")
        self.refine, self.resolution = refine, resolution
        if resolution is not None:
            detection_options.setdefault("min_size", min(_MIN_PERSON_SIDE / resolution, 0.06))
        self.detection_settings = _build_settings(DetectionSettings, detection_options)
        with preserve_global_state():
            self.parser = load_parser(model, config, checkpoint, device)
            self.pose_model = (
                load_pose_model(
                    zoo.get_pose_model(model), pose_config, pose_checkpoint, device, flip_test
                )
                if pose
                else None
            )
            self.working_area = pipeline.compute_working_area(self.parser)
        if not isinstance(settings, graph.Settings):
            overridden = {**self.parser.graph_settings, **(settings or {})}
            settings = _build_settings(graph.Settings, overridden)
        self.settings = settings
        source_classes = self.parser.classes
        try:
            self.bones = graph.BoneTable.from_spec(
                bones or graph.BoneTable.from_names(source_classes), len(source_classes)
            )
        except TypeError as error:
            raise InputError(f"bones must map parts to lists of ids; got {bones!r}.") from error
        self._mapping = ClassMapping(source_classes, class_map)
        self.classes = self._mapping.classes
        palette = self.parser.palette or make_palette(len(source_classes))
        target_ids = self._mapping.lookup_table.tolist()
        self.palette = [
            palette[source_classes.index(name) if name in source_classes else target_ids.index(i)]
            for i, name in enumerate(self.classes)
        ]
        self._result_bones = self.bones
        if self.classes != tuple(source_classes):
            mapped = {
                part: sorted({target_ids[i] for i in class_ids} - {0})
                for part, class_ids in self.bones.classes.items()
            }
            self._result_bones = graph.BoneTable(mapped, len(self.classes))

    @property
    def device(self) -> str:
        """Where the networks run, such as "cpu" or "cuda:0"."""
        return self.parser.device

    @overload
    def __call__(self, images: ImageLike) -> ParseResult: ...
    @overload
    def __call__(self, images: list | tuple) -> list[ParseResult]: ...
    def __call__(self, images: Any) -> Any:
        """Parse one image, or a list of images.

        Args:
            images: A path, `bytes`, a binary file object, a PIL image or an RGB uint8 array
                (H,W,3); or a list or tuple of those.

        Returns:
            A result, or a list with one result for each image.
        """
        if isinstance(images, list | tuple):
            return list(self.stream(images))
        (prediction,) = self._run_networks([self._read_input(images)])
        return prediction.build_result()

    def stream(
        self, images: Iterable[ImageLike], fps: float | None = None
    ) -> Generator[ParseResult]:
        """Parse a sequence of images, overlapping decoding, the networks and the graph.

        A bounded number of images is read ahead, in the calling thread. An error is raised
        after the results of all earlier images. Closing the generator stops its threads.

        Args:
            images: Images of the types that `__call__` accepts.
            fps: If given, `images` are video frames at this rate, and people are tracked.

        Returns:
            One result for each image, in order.
        """
        is_one_array = isinstance(images, np.ndarray) and images.ndim < 4
        if not isinstance(images, Iterable) or isinstance(images, str | bytes) or is_one_array:
            raise InputError(f"images must be an iterable of images; got one {type(images)}.")
        return self._generate_results(images, None if fps is None else _create_tracker(fps))

    def tracking(self, fps: float = 25.0) -> Callable[[ImageLike], ParseResult]:
        """Return a function that parses consecutive video frames, and tracks their people.

        Unlike `stream`, it reads no frame ahead, which suits a live camera.
        """
        track = _create_tracker(fps)
        return lambda frame: track(self(frame))

    def _generate_results(
        self, images: Iterable[ImageLike], track: Callable[[ParseResult], ParseResult] | None
    ) -> Generator[ParseResult]:
        predictions = self.generate_predictions(images)
        results = map_in_threads(Prediction.build_result, predictions, _get_stage_thread_count())
        with closing(predictions), closing(results):
            yield from map(track, results) if track else results

    def generate_predictions(self, images: Iterable[ImageLike]) -> Generator[Prediction]:
        """Run the stages of `stream` that precede the graph."""
        batch_size = pipeline.get_batch_size(self.device)
        # On a GPU, further batches are in pre- or post-processing while one is in a network. On a
        # CPU, one network call already uses every core.
        batch_count = 1 if batch_size == 1 else 4
        # A source may reuse one array for every frame.
        sources = (image.copy() if isinstance(image, np.ndarray) else image for image in images)
        reader_count = min(_get_stage_thread_count(), batch_size)
        inputs = map_in_threads(self._read_input, sources, reader_count)
        batches = map_in_threads(
            self._run_networks, group_into_batches(inputs, batch_size), batch_count
        )
        with closing(inputs), closing(batches):
            yield from itertools.chain.from_iterable(batches)

    def _read_input(self, source: ImageLike) -> _Input:
        image = read_image(source)
        return _Input(pipeline.reduce_image(image, self.working_area, self.resolution), image)

    def _run_networks(self, inputs: list[_Input]) -> list[Prediction]:
        images = [source.image for source in inputs]
        segmentations = pipeline.segment_images(self.parser, images, self.resolution)
        if self.pose_model is None:
            people = [People.create_empty() for _ in images]
        else:
            originals = [source.original for source in inputs]
            people = pipeline.find_people(
                self.pose_model,
                images,
                segmentations,
                self.bones,
                self.detection_settings,
                originals,
            )
        settings = self.settings if self.refine else None
        shared = settings, self.bones, self._mapping, self.palette, self._result_bones
        return [
            Prediction(image, original.shape[:2], output.probabilities, image_people, *shared)
            for (image, original), output, image_people in zip(
                inputs, segmentations, people, strict=True
            )
        ]
