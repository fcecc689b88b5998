"""Runs the jobs of `predict`. Decoding, inference and writing overlap, with bounded queues."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice, repeat, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.images import read_image
from mmbodyparse.fileio.writer import Output
from mmbodyparse.inference.host import get_thread_count
from mmbodyparse.inference.streaming import map_in_threads

from .jobs import Job
from .parser import BodyParser
from .prediction import Prediction
from .result import ParseResult
from .result_writer import Outcome, ResultWriter, Task, commit_output
from .workers import map_in_processes

if TYPE_CHECKING:
    from mmbodyparse.fileio.video import Frame

_THREAD_COUNT = min(get_thread_count(), 8)
_MIN_TASKS_FOR_PROCESSES = 200  # an estimate of the count that amortizes their start
_FRAME_RATE_WINDOW = 8  # the number of leading frames from which the frame rate is estimated


def _decode_image(task: Task) -> tuple[Task, np.ndarray | InputError]:
    try:
        return task, read_image(task[0].source)
    except InputError as error:
        return task, error


@dataclass
class BatchPredictor:
    """Parses files and writes their results.

    Attributes:
        parser: The models.
        writer: Selects and writes the files of each result.
        on_frame: Called with the number of finished frames of the current video.
    """

    parser: BodyParser
    writer: ResultWriter
    on_frame: Callable[[int], object] = lambda frame_count: None

    def run_tasks(self, tasks: Sequence[Task]) -> Generator[Outcome]:
        """Run all images, then all videos.

        Args:
            tasks: Jobs with their outputs from `Job.make_output`, already checked.

        Yields:
            Each job in order, with the error that left it without new outputs, or None.
        """
        yield from self._run_images([task for task in tasks if task[0].media_type == "image"])
        for job, output in tasks:
            if job.media_type != "image":
                yield commit_output(job, output, partial(self._write_video, job, output))

    def _run_images(self, tasks: Sequence[Task]) -> Generator[Outcome]:
        pending: deque[tuple[Task, Any]] = deque()  # decoded, in order: an image or an error

        def select_images(decoded: Iterable[tuple[Task, Any]]) -> Iterator[np.ndarray]:
            for task, image in decoded:
                pending.append((task, image))
                if isinstance(image, np.ndarray):
                    yield image

        def pair_predictions(predictions: Iterable[Prediction]) -> Iterator[tuple]:
            for prediction in chain(predictions, [None]):
                while pending and isinstance(pending[0][1], InputError):
                    yield *pending.popleft(), None
                if prediction is not None:
                    yield *pending.popleft(), prediction

        with (
            closing(map_in_threads(_decode_image, tasks, _THREAD_COUNT)) as decoded,
            closing(self.parser.generate_predictions(select_images(decoded))) as predictions,
        ):
            uses_threads = self.parser.device == "cpu" or len(tasks) < _MIN_TASKS_FOR_PROCESSES
            map_items = map_in_threads if uses_threads else map_in_processes
            items = pair_predictions(predictions)
            yield from map_items(self.writer.finish_image, items, _THREAD_COUNT)

    def _write_video(self, job: Job, output: Output) -> None:
        from mmbodyparse.fileio.video import read_animation, read_video
        from mmbodyparse.fileio.video_writer import write_video

        pending: deque[Frame] = deque()

        def select_image(frame: Frame) -> np.ndarray:
            pending.append(frame)
            return frame.image

        def write_frame_result(item: tuple[int, Frame, ParseResult]) -> Frame:
            index, frame, result = item
            file_name = f"{job.relative_path.with_suffix('')}/{index:06}.png"
            fields = dict(file_name=file_name, frame_id=index, time=round(float(frame.time), 6))
            self.writer.write_result(job, output, result, **fields)
            return frame._replace(image=self.writer.draw_result(frame.image, result))

        def report_progress(frame_count: int, frame: Frame) -> Frame:
            self.on_frame(frame_count)
            return frame

        is_video = job.media_type == "video"
        with ExitStack() as stack:  # stops the stages from last to first

            def enter_stage[T](stage: Generator[T]) -> Generator[T]:
                return stack.enter_context(closing(stage))

            decoder = enter_stage((read_video if is_video else read_animation)(job.source))
            prefetched = enter_stage(map_in_threads(lambda _: next(decoder, None), repeat(None), 1))
            frames: Iterator[Any] = takewhile(bool, prefetched)
            leading_frames = list(islice(frames, _FRAME_RATE_WINDOW))
            fps = _estimate_frame_rate(leading_frames)
            images = map(select_image, chain(leading_frames, frames))
            results = enter_stage(self.parser.stream(images, fps=fps))
            items = ((index, pending.popleft(), result) for index, result in enumerate(results))
            overlays = map(
                report_progress,
                count(1),
                enter_stage(map_in_threads(write_frame_result, items, _THREAD_COUNT)),
            )
            with output.stage_file(job.get_file("overlays")) as path:
                write_video(path, overlays, job.source if is_video else None)


def _estimate_frame_rate(frames: Sequence[Frame]) -> float:
    """Return the rate from the median interval, since headers misstate a variable frame rate."""
    intervals = np.diff([float(frame.time) for frame in frames])
    return 1 / float(np.median(intervals) if len(intervals) else frames[0].duration)
