"""Images a second of `mmbodyparse predict` on a directory and on video, against the Python API.

Each model is loaded once and warmed up. The API is `parser(path).labels` for each file in turn,
and `parser.stream(paths)`; the command also computes person ids, draws, and writes four files.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from fractions import Fraction
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image

from mmbodyparse import BodyParser, zoo
from mmbodyparse.cli import main as run_command
from mmbodyparse.cli.predict import SAMPLE_IMAGE
from mmbodyparse.fileio.images import read_image
from mmbodyparse.fileio.video import Frame
from mmbodyparse.fileio.video_writer import write_video

VIDEO_SIZES = {"720p": (1280, 720), "1080p": (1920, 1080)}


def generate_images(size, count, copy_count):
    """Yield the sample image, repeated `copy_count` times side by side, panning to the right."""
    image = cv2.resize(np.tile(read_image(SAMPLE_IMAGE), (1, copy_count, 1)), size)
    for index in range(count):
        yield np.roll(image, 2 * index, axis=1)


def create_inputs(directory, count):
    (directory / "images").mkdir()
    for index, image in enumerate(generate_images((500, 375), count, 1)):
        Image.fromarray(image).save(directory / f"images/{index}.jpg", quality=90)
    for name, size in VIDEO_SIZES.items():
        images = enumerate(generate_images(size, count, 2))
        frames = (Frame(image, Fraction(index, 25), Fraction(1, 25)) for index, image in images)
        write_video(directory / f"{name}.mp4", frames)


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_model(model, device, directory, repeat_count):
    """Return the median seconds of each workload; the workloads alternate."""
    parser, paths = BodyParser(model, device=device), sorted((directory / "images").iterdir())

    def run_predict(name):
        with (
            tempfile.TemporaryDirectory() as output_directory,
            patch("mmbodyparse.cli.predict._build_parser", return_value=parser),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            if run_command(["predict", str(directory / name), "--out", output_directory]):
                raise RuntimeError(errors.getvalue())

    workloads = {
        "API, loop": lambda: [parser(path).labels for path in paths],
        "API, stream": lambda: [result.labels for result in parser.stream(paths)],
        "directory": lambda: run_predict("images"),
        "720p": lambda: run_predict("720p.mp4"),
        "1080p": lambda: run_predict("1080p.mp4"),
    }
    list(parser.stream(paths[:2], fps=25))
    run_predict(paths[0])
    rounds = [list(map(measure_seconds, workloads.values())) for _ in range(repeat_count)]
    return dict(zip(workloads, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--models", nargs="+", default=zoo.PARSERS)
    arguments.add_argument("--device")
    arguments.add_argument("--count", type=int, default=16, help="images, and frames of a video")
    arguments.add_argument("--repeats", type=int, default=1)
    args = arguments.parse_args()
    print("| Model | API, loop | API, stream | Directory | 720p | 1080p | Directory over stream |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as directory:
        create_inputs(Path(directory), args.count)
        for model in args.models:
            seconds = measure_model(model, args.device, Path(directory), args.repeats)
            rates = " | ".join(f"{args.count / value:.3g}" for value in seconds.values())
            overhead = seconds["directory"] / seconds["API, stream"] - 1
            print(f"| `{model}` | {rates} | {overhead:+.0%} |", flush=True)


if __name__ == "__main__":
    main()
