"""Encoding of MP4 files with H.264 video and AAC audio."""

import heapq
import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from .video import Frame, get_start_time, open_container

_TIME_BASE = Fraction(1, 90_000)
_SAMPLE_RATE = 48_000
_MAX_AUDIO_JITTER = 0.05  # seconds; a larger step between timestamps is a gap
# Without B-frames, packets are in presentation order, so a variable frame rate stays exact.
_X264_OPTIONS = dict(preset="superfast", crf="23", bf="0")


def _decode_audio(container: Any, stream: Any) -> Iterator[Any]:
    """Yield the frames of `stream`. A corrupt packet leaves a gap."""
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):
            yield from packet.decode()


def _transcode_audio(container: Any, stream: Any, target: Any) -> Iterator[Any]:
    """Yield the packets of `stream`, encoded for the output stream `target`."""
    start_time, next_pts = get_start_time(container), 0
    frames = _decode_audio(container, stream)
    # A resampler accepts one input format, and broadcasts switch between stereo and surround.
    for _, group in groupby(frames, lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        resampler = av.AudioResampler("fltp", target.cctx.layout, _SAMPLE_RATE)
        for frame in chain.from_iterable(map(resampler.resample, chain(group, [None]))):
            time = (frame.time or 0) - start_time
            if time > next_pts / _SAMPLE_RATE + _MAX_AUDIO_JITTER:
                next_pts = round(time * _SAMPLE_RATE)
            frame.time_base, frame.pts = Fraction(1, _SAMPLE_RATE), next_pts
            next_pts += frame.samples
            yield from target.encode(frame)
    yield from target.encode()


def _add_audio_stream(output: Any, source: Any) -> Iterator[Any]:
    """Add a stream for the audio of the container `source`, if any, and return its packets."""
    stream = source.streams.best("audio")
    if stream is None or stream.cctx is None:
        return iter(())
    layout = "mono" if stream.cctx.channels == 1 else "stereo"
    return _transcode_audio(source, stream, output.add_stream("aac", _SAMPLE_RATE, layout=layout))


def _add_video_stream(output: Any, frame: Frame) -> Any:
    stream = output.add_stream("libx264", 25, options=_X264_OPTIONS)
    context = stream.cctx
    context.height, context.width = frame.image.shape[:2]
    # H.264 with subsampled chroma cannot have an odd width or height.
    context.pix_fmt = "yuv444p" if context.height % 2 or context.width % 2 else "yuv420p"
    context.time_base = stream.time_base = _TIME_BASE
    context.sample_aspect_ratio = frame.pixel_aspect_ratio
    context.colorspace, context.color_range = Colorspace.ITU709, ColorRange.MPEG
    context.color_primaries, context.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return stream


def _encode_frames(stream: Any, frames: Iterable[Frame]) -> Iterator[Any]:
    reformatter, durations = VideoReformatter(), {}
    for frame in chain(frames, [None]):
        converted = None
        if frame is not None:
            converted = reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(frame.image, "rgb24"),
                format=stream.cctx.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
            converted.time_base, converted.pts = _TIME_BASE, round(frame.time / _TIME_BASE)
            durations[converted.pts] = math.ceil(frame.duration / _TIME_BASE)
        for packet in stream.encode(converted):
            packet.duration = durations.pop(packet.pts)
            yield packet


def write_video(path: Path, frames: Iterable[Frame], audio_source: Path | None = None) -> None:
    """Encode frames as an MP4 file, in constant memory.

    Args:
        path: The file to write, not atomically; see `Output.stage_file`.
        frames: At least one frame. Their size, times and pixel aspect ratio are kept.
        audio_source: A video whose audio, if it has any, is transcoded to mono or stereo AAC.

    Raises:
        OSError: The file cannot be written or the frames cannot be encoded.
    """
    frames = iter(frames)
    first_frame = next(frames)
    options = dict(movflags="faststart")  # a browser can play it while it downloads
    with open_container(audio_source) if audio_source else nullcontext() as source:
        try:
            with av.open(f"file:{path}", "w", "mp4", container_options=options) as output:
                stream = _add_video_stream(output, first_frame)
                video = _encode_frames(stream, chain([first_frame], frames))
                audio = _add_audio_stream(output, source) if source else ()
                for packet in heapq.merge(video, audio, key=lambda p: p.pts * p.time_base):
                    output.mux(packet)
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror) from error
