"""Generators of video and HEIC files."""

import struct
from fractions import Fraction

import av
import numpy as np

TONE_FREQUENCY = 440


def make_frame(index, size=(48, 64)):
    """Return an asymmetric RGB test image whose green level encodes `index`."""
    image = np.zeros((*size, 3), np.uint8)
    image[..., 1] = 20 + index * 20 % 220
    image[: size[0] // 2, : size[1] // 4, 0] = 200
    return image


def encode_video(
    path,
    images,
    times=None,
    codec="libx264",
    audio=None,
    display_matrix=None,
    container_format=None,
    **container_options,
):
    """Write `images` at `times` (default: 25 fps). `audio` is a codec and a duration in seconds."""
    times = np.arange(len(images)) / 25 if times is None else times
    with av.open(str(path), "w", container_format, container_options=container_options) as output:
        stream = output.add_stream(codec, 25)
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = "yuv444p" if stream.cctx.width % 2 else "yuv420p"
        stream.cctx.time_base = Fraction(1, 25)
        if display_matrix is not None:
            a, b, c, d = (value << 16 for value in display_matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        packets = []
        if audio:
            audio_stream = output.add_stream(audio[0], 48_000, layout="mono")
            phases = np.arange(int(48_000 * audio[1])) / 48_000 * 2 * np.pi * TONE_FREQUENCY
            samples = 0.5 * np.sin(phases, dtype=np.float32)[None]
            tone = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            tone.sample_rate, tone.pts = 48_000, 0
            packets += audio_stream.encode(tone) + audio_stream.encode()
        for image, time in zip(images, times, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.duration, frame.time_base = round(time * 25), 1, Fraction(1, 25)
            packets += stream.encode(frame)
        output.mux(packets + stream.encode())


def _pack_box(name, *parts):
    content = b"".join(parts)
    return struct.pack(">I4s", len(content) + 8, name) + content


def encode_heic(image):
    """Return a minimal HEIC file; pi-heif has no encoder. The sides must be multiples of 32."""
    height, width = image.shape[:2]
    with av.open("hevc.mp4", "w") as output:
        stream = output.add_stream("libx265", 25, options={"x265-params": "log-level=none:qp=4"})
        stream.cctx.width, stream.cctx.height, stream.cctx.codec_tag = width, height, "hvc1"
        output.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")) + stream.encode())
    with av.open("hevc.mp4") as source:
        configuration, data = source.streams.video[0].cctx.extradata, bytes(next(source.demux()))
    file_type = _pack_box(b"ftyp", b"heic", bytes(4), b"mif1heic")
    properties = _pack_box(
        b"ipco",
        _pack_box(b"hvcC", configuration),
        _pack_box(b"ispe", struct.pack(">III", 0, width, height)),
    )
    associations = _pack_box(b"ipma", struct.pack(">IIHBBB", 0, 1, 1, 2, 0x81, 2))
    item = _pack_box(b"infe", struct.pack(">BxxxHH4sx", 2, 1, 0, b"hvc1"))
    location = struct.pack(">IBxHHHHII", 0, 0x44, 1, 1, 0, 1, len(file_type) + 8, len(data))
    meta = _pack_box(
        b"meta",
        bytes(4),
        _pack_box(b"hdlr", bytes(8), b"pict", bytes(13)),
        _pack_box(b"pitm", struct.pack(">IH", 0, 1)),
        _pack_box(b"iloc", location),
        _pack_box(b"iinf", struct.pack(">IH", 0, 1), item),
        _pack_box(b"iprp", properties, associations),
    )
    return file_type + _pack_box(b"mdat", data) + meta
