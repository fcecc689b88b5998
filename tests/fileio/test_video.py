import os
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from media_files import TONE_FREQUENCY, encode_video, make_frame
from PIL import Image

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.media import identify_media
from mmbodyparse.fileio.video import Frame, read_animation, read_video
from mmbodyparse.fileio.video_writer import write_video

IMAGES = [make_frame(index) for index in range(4)]
TIMES = [0, 0.04, 0.08, 2.0]
NOISE = list(np.random.default_rng(0).integers(0, 256, (50, 32, 32, 3), np.uint8))


def assert_frames_match(frames, images, times, time_tolerance=1e-4):
    frames = list(frames)
    np.testing.assert_allclose([float(frame.time) for frame in frames], times, atol=time_tolerance)
    for frame, image in zip(frames, images, strict=True):
        assert frame.image.shape == image.shape
        assert np.abs(frame.image.astype(int) - image).mean() < 5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", dict(audio=("aac", 4))),
        ("a.mov", dict(audio=("pcm_s16le", 4))),
        ("a.mp4", dict(movflags="frag_keyframe+empty_moov+delay_moov")),
        ("a.webm", dict(codec="libvpx", live="1")),
        ("a.webm", dict(codec="libvpx", audio=("libopus", 4))),
        ("a.mkv", dict(audio=("ac3", 4))),
        ("a.MTS", dict(container_format="mpegts", audio=("ac3", 4))),
        ("a.avi", dict(codec="ffv1", audio=("mp3", 4))),
        ("a.flv", dict(audio=("aac", 4))),
    ],
)
def test_variable_frame_rate_and_longer_audio_survive_round_trip(name, options):
    encode_video(name, IMAGES, TIMES, **options)
    frames = list(read_video(Path(name)))
    assert_frames_match(frames, IMAGES, TIMES, time_tolerance=0.045)  # the audio encoder's delay
    write_video(Path("out.mp4"), frames, Path(name))
    expected_times = [float(frame.time) for frame in frames]
    assert_frames_match(read_video(Path("out.mp4")), [f.image for f in frames], expected_times)
    with av.open("out.mp4") as container:
        context = container.streams.video[0].cctx
        assert (context.name, context.pix_fmt) == ("h264", "yuv420p")
        assert len(container.streams.audio) == ("audio" in options)
        if "audio" in options:
            samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
            assert len(samples) / 48_000 == pytest.approx(4, abs=0.1)
            frequency = np.abs(np.fft.rfft(samples)).argmax() * 48_000 / len(samples)
            assert frequency == pytest.approx(TONE_FREQUENCY, abs=1)


def test_stream_copy_trim_yields_only_displayed_frames():
    encode_video("a.mp4", IMAGES, [-0.08, -0.04, 0, 0.04])  # an edit list hides the first two
    assert_frames_match(read_video(Path("a.mp4")), IMAGES[2:], [0, 0.04])


def test_concatenated_recordings_get_increasing_times_and_first_size():
    encode_video("a.ts", IMAGES)
    encode_video("b.ts", [make_frame(index, (96, 128)) for index in range(4)])
    Path("c.ts").write_bytes(Path("a.ts").read_bytes() + Path("b.ts").read_bytes())
    assert_frames_match(read_video(Path("c.ts")), IMAGES * 2, np.arange(8) / 25)


@pytest.mark.parametrize(
    ("matrix", "transform"),
    [
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),  # a phone held upright
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
    ],
)
def test_display_matrix_is_applied(matrix, transform):
    encode_video("a.mp4", IMAGES[:1], display_matrix=matrix)
    assert_frames_match(read_video(Path("a.mp4")), [transform(IMAGES[0])], [0])


@pytest.mark.parametrize("fraction", [0.5, 0.93])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mp4", dict(movflags="faststart")),
        ("a.mp4", dict(movflags="frag_keyframe+empty_moov")),
        ("a.mkv", {}),
        ("a.avi", dict(codec="mpeg4")),
        ("a.flv", {}),
        ("a.ts", {}),
    ],
)
def test_truncated_video_is_refused(name, options, fraction):
    encode_video(name, NOISE, **options)
    assert len(list(read_video(Path(name)))) == len(NOISE)
    os.truncate(name, int(os.path.getsize(name) * fraction))
    with pytest.raises(InputError, match=rf"{name}: .*(truncated|cannot be read)"):
        list(read_video(Path(name)))


@pytest.mark.parametrize("name", ["a.mp4", "a.flv"])
def test_truncation_between_packets_is_refused(name):
    encode_video(name, NOISE, **(dict(movflags="faststart") if name == "a.mp4" else {}))
    with av.open(name) as container:
        position = [packet.pos for packet in container.demux()][10]
    os.truncate(name, position)
    with pytest.raises(InputError, match="truncated"):
        list(read_video(Path(name)))


def test_corrupt_frame_is_refused():
    encode_video("a.mp4", NOISE)
    content = bytearray(Path("a.mp4").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 2000] = bytes(2000)
    Path("a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"corrupt after \d+ frames"):
        list(read_video(Path("a.mp4")))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_corrupt_bytes_give_frames_or_input_error(name):
    encode_video(name, IMAGES * 3, audio=("aac", 0.2))
    original, generator = np.fromfile(name, np.uint8), np.random.default_rng(0)
    for _ in range(20):
        content = original.copy()
        content[generator.integers(0, len(content), 4)] = generator.integers(0, 256, 4)
        content.tofile(name)
        try:
            frames = list(read_video(Path(name)))
        except InputError as error:
            assert name in str(error)
        else:
            assert len({frame.image.shape for frame in frames}) == 1
            assert (np.diff([frame.time for frame in frames]) > 0).all()


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9.mp4"), "pipe:0", "100%d.jpg"])
def test_name_is_not_interpreted(name):
    write_video(Path(name), [Frame(IMAGES[0], Fraction(0), Fraction(1, 25))])
    assert identify_media(Path(name)) == "video"
    assert_frames_match(read_video(Path(name)), IMAGES[:1], [0])


def test_metadata_in_legacy_encoding_is_accepted():
    encode_video("a.mkv", IMAGES)
    Path("a.mkv").write_bytes(Path("a.mkv").read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(list(read_video(Path("a.mkv")))) == 4


def test_playlist_is_not_followed():
    encode_video("a.mp4", IMAGES)
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(InputError, match=r"list\.mp4: cannot be read as a video"):
        identify_media(Path("list.mp4"))


def test_odd_size_and_pixel_aspect_ratio_are_kept():
    image = make_frame(0, (33, 47))
    write_video(Path("a.mp4"), [Frame(image, Fraction(0), Fraction(3), Fraction(4, 3))])
    (frame,) = read_video(Path("a.mp4"))
    assert_frames_match([frame], [image], [0])
    assert (frame.duration, frame.pixel_aspect_ratio) == (3, Fraction(4, 3))


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_animation_has_frames_and_times(name):
    first, *others = map(Image.fromarray, IMAGES)
    first.save(name, append_images=others, duration=[200, 10, 50, 70], lossless=True)
    assert identify_media(Path(name)) == "animation"
    assert_frames_match(read_animation(Path(name)), IMAGES, [0, 0.2, 0.3, 0.35])
