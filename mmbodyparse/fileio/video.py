"""Decoding of videos with PyAV and of animated images with Pillow."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import ImageSequence

from mmbodyparse.errors import InputError

from .images import MAX_PIXELS, check_size, convert_to_rgb, open_image, read_image

# Self-contained formats only: a playlist would make FFmpeg open other files and URLs.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,dv,ivf,nut,rm,wtv,yuv4mpegpipe,h264,hevc,m4v,"
    "mpegvideo"
)
_DEFAULT_FRAME_DURATION = Fraction(1, 25)
_MIN_FRAME_INTERVAL = Fraction(1, 10_000)
_DURATION_TOLERANCE = 1  # seconds by which the streams may end before the declared duration


class Frame(NamedTuple):
    """A decoded frame.

    Attributes:
        image: (H,W,3) uint8 RGB, upright. All frames of a video have the size of the first.
        time: Seconds since the start of the file, strictly increasing.
        duration: Seconds.
        pixel_aspect_ratio: The width of a pixel divided by its height.
    """

    image: np.ndarray
    time: Fraction
    duration: Fraction
    pixel_aspect_ratio: Fraction = Fraction(1)


@contextmanager
def open_container(path: Path) -> Iterator[Any]:
    """Yield the PyAV container of `path`, recognized by content. Errors become `InputError`."""
    try:
        # Given a descriptor, FFmpeg never sees the name, which may look like a URL or not be UTF-8.
        with (
            path.open("rb") as named_file,
            open(named_file.fileno(), "rb", closefd=False) as file,
            av.open(file, "r", container_options=dict(format_whitelist=_DEMUXERS)) as container,
        ):
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror}).") from error


def get_start_time(container: Any) -> Fraction:
    """Return the timestamp in seconds that a player shows as 0."""
    return Fraction(max(container.start_time or 0, 0), av.time_base)


def _find_video_stream(container: Any, path: Path) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
        raise InputError(f"{path}: has no video stream.")
    if stream.cctx is None:
        raise InputError(f"{path}: FFmpeg has no decoder for its video stream.")
    return stream


def check_video(path: Path) -> None:
    """Raise `InputError` unless the header of `path` declares a video stream."""
    with open_container(path) as container:
        _find_video_stream(container, path)


def _read_matroska_size(file: BinaryIO) -> int:
    """Return the offset at which the segment ends, or 0 for a live recording, which has none."""
    for _ in ("header", "segment"):
        field = file.read(12)[4:].ljust(8, b"\xff")  # a 4-byte id, then a variable-length size
        length = min(9 - field[0].bit_length(), 8)
        mask = (1 << 7 * length) - 1
        size = int.from_bytes(field[:length]) & mask
        end = file.tell() - 8 + length + size
        if size == mask or end > os.fstat(file.fileno()).st_size:
            return 0 if size == mask else end
        file.seek(end)
    return end


def _read_declared_size(container: Any, path: Path) -> int | None:
    """Return the byte count that the container requires, or None if its format declares none.

    FFmpeg reports no error when these formats end early, and their frame counts and durations
    also disagree with the frames of intact files: trims, variable frame rates, longer audio.
    """
    with path.open("rb") as file:
        match container.format.name.split(",")[0]:
            case "mov":
                entries = (entry for stream in container.streams for entry in stream.index_entries)
                return max((entry.pos + entry.size for entry in entries), default=0)
            case "matroska":
                return _read_matroska_size(file)
            case "avi":
                size = int.from_bytes(file.read(8)[4:], "little")
                return 0 if size == 0xFFFFFFFF else size + 8
            case "mpegts":  # a whole number of packets, in one of three sizes
                size = path.stat().st_size
                return min(size + -size % packet_size for packet_size in (188, 192, 204))
    return None


def _decode_stream(container: Any, stream: Any, path: Path) -> Iterator[Any]:
    """Yield the PyAV frames of `stream`; raise `InputError` if it is truncated or corrupt."""
    declared_size, size = _read_declared_size(container, path), path.stat().st_size
    if declared_size and declared_size > size:
        raise InputError(f"{path}: the video is truncated to {size} of {declared_size} bytes.")
    frame_count, end_time, is_corrupt, is_last_packet_partial = 0, 0.0, False, False
    for packet in container.demux():
        if packet.pts is not None:
            end_time = max(end_time, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream is not stream:
            continue
        is_last_packet_partial = packet.is_corrupt if packet.size else is_last_packet_partial
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            # A recording of a live stream starts with packets that precede its first keyframe.
            frames, is_corrupt = [], frame_count > 0
        if is_corrupt := is_corrupt or any(f.is_corrupt or f.decode_error_flags for f in frames):
            break
        frame_count += len(frames)
        yield from frames
    if is_corrupt or is_last_packet_partial or not frame_count:
        raise InputError(f"{path}: the video is truncated or corrupt after {frame_count} frames.")
    duration = (container.duration or 0) / av.time_base
    has_duration = declared_size is None and container.duration_estimation_method == "stream"
    if has_duration and end_time < duration - _DURATION_TOLERANCE:
        raise InputError(
            f"{path}: the video is truncated at {float(end_time):.2f} of {duration:.2f} seconds."
        )


def _read_orientation(frame: Any) -> tuple[bool, int, int]:
    """Return whether to transpose `frame`, and the steps, 1 or -1, of its rows and columns."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5]
    # The matrix maps (x, y) to (a x + c y, b x + d y).
    is_transposed = abs(b) > abs(a)
    row_factor, column_factor = (b, c) if is_transposed else (d, a)
    return is_transposed, -1 if row_factor < 0 else 1, -1 if column_factor < 0 else 1


def read_video(path: Path) -> Generator[Frame]:
    """Decode a video lazily, applying its rotation and mirroring.

    Raises:
        InputError: The file is no video, is truncated or corrupt, or has too large frames.
    """
    with open_container(path) as container:
        stream = _find_video_stream(container, path)
        check_size(stream.cctx.width or 1, stream.cctx.height or 1, path)
        stream.cctx.options = dict(max_pixels=str(MAX_PIXELS))
        reformatter, offset, previous = VideoReformatter(), -get_start_time(container), None
        for decoded in _decode_stream(container, stream, path):
            if previous is None:
                width, height = decoded.width, decoded.height
                is_transposed, row_step, column_step = _read_orientation(decoded)
                aspect_ratio = (stream.sample_aspect_ratio or 1) * Fraction(1)
                aspect_ratio = 1 / aspect_ratio if is_transposed else aspect_ratio
                has_alpha = any(component.is_alpha for component in decoded.format.components)
            converted = reformatter.reformat(
                decoded, width, height, "rgba" if has_alpha else "rgb24", threads=1
            ).to_ndarray()
            converted = converted.swapaxes(0, 1) if is_transposed else converted
            duration = decoded.duration * stream.time_base or _DEFAULT_FRAME_DURATION
            expected_time = previous.time + previous.duration if previous else Fraction(0)
            timestamp = decoded.best_effort_timestamp
            time = expected_time if timestamp is None else timestamp * stream.time_base + offset
            if time < (previous.time - 2 * duration if previous else 0):
                # Timestamps restart in concatenated recordings.
                offset, time = offset + expected_time - time, expected_time
            elif previous:
                time = max(time, previous.time + _MIN_FRAME_INTERVAL)
            image = read_image(converted[::row_step, ::column_step], str(path))
            yield (previous := Frame(image, time, duration, aspect_ratio))


def read_animation(path: Path) -> Generator[Frame]:
    """Decode an animated GIF, WebP, PNG or AVIF lazily, as `read_image` decodes a still."""
    with open_image(path) as animation:
        time = Fraction(0)
        for frame in ImageSequence.Iterator(animation):
            if frame.tell() == 0 and frame.info.get("default_image"):
                continue  # an APNG's fallback image is not part of the animation
            image = convert_to_rgb(frame, str(path))
            milliseconds = round(frame.info.get("duration") or 0)
            duration = Fraction(milliseconds if milliseconds > 10 else 100, 1000)  # as browsers do
            yield Frame(image, time, duration)
            time += duration
