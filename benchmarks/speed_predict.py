"""`BodyParser` against the bare forward pass of DeepLabV3+ R101-d8, and the start time.

The images are the first 500x375 images of Pascal `tune` or, without that dataset, one to three
copies of the sample image. The models alternate after each image, since a host's speed drifts.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from common import create_image, time_alternately
from PIL import Image

from mmbodyparse import BodyParser, zoo
from mmbodyparse.fileio.images import read_image

SIZE = (500, 375)
BASELINE = "DeepLabV3+ R101-d8, forward pass"


def build_baseline(device):
    """Return a function that runs DeepLabV3+ in float32 on one image."""
    import torch
    from mmengine.hub import get_config
    from mmengine.registry import MODELS, DefaultScope

    import mmbodyparse.seg  # noqa: F401
    from mmbodyparse.backbones import revert_sync_batchnorm

    cfg = get_config("mmseg::deeplabv3plus/deeplabv3plus_r101-d8_4xb4-40k_voc12aug-512x512.py")
    cfg.model.pretrained, cfg.model.decode_head.num_classes = None, 7
    with DefaultScope.overwrite_default_scope("mmseg"):
        model = revert_sync_batchnorm(MODELS.build(cfg.model)).eval().to(device)
    inputs = torch.randn(1, 3, *SIZE[::-1], device=device)
    return torch.no_grad()(lambda: model(inputs, mode="tensor").sum().item())


def read_images(data_root, count):
    if not (data_root / "tune_id.txt").is_file():
        print(f"{data_root} has no tune_id.txt; using the sample image.")
        return [create_image(*SIZE, across=1 + index % 3) for index in range(count)]
    ids = (data_root / "tune_id.txt").read_text().split()
    images = (read_image(data_root / f"JPEGImages/{name}.jpg") for name in ids)
    return [image for image in images if image.shape[1::-1] == SIZE][:count]


def measure_parsers(images, models, device, repeats):
    parsers = {f"`{name}`": BodyParser(name, device=device) for name in models}
    for name in sorted({"tiny", "small"}.intersection(models)):
        parsers[f"`{name}`, labels only"] = BodyParser(name, False, device, pose=False)
    person_counts = {name: [] for name in parsers}
    remaining_images = {name: iter([images[0], *images * repeats]) for name in parsers}

    def parse_next_image(name):
        result = parsers[name](next(remaining_images[name]))
        person_counts[name].append(len(result.poses))
        return result.labels

    functions = {name: partial(parse_next_image, name) for name in parsers}
    functions = {BASELINE: build_baseline(device), **functions}
    seconds = time_alternately(functions, repeats * len(images), statistics.mean)
    print("| Work | People per image | ms per image | Speedup |\n|---|---|---|---|")
    print(f"| {BASELINE} | | {1000 * seconds[BASELINE]:.0f} | 1 |")
    for name, counts in person_counts.items():
        people, speedup = statistics.mean(counts[1:]), seconds[BASELINE] / seconds[name]
        print(f"| {name} | {people:.1f} | {1000 * seconds[name]:.0f} | {speedup:.1f} |")


def measure_start(image, device, repeats):
    with tempfile.TemporaryDirectory() as directory:
        Image.fromarray(image).save(f"{directory}/a.jpg")
        caches = dict(MMBODYPARSE_CACHE=f"{directory}/models", NUMBA_CACHE_DIR=f"{directory}/numba")

        def run_python(*arguments):
            options = dict(cwd=directory, env=os.environ | caches, capture_output=True)
            subprocess.run([sys.executable, *arguments], check=True, **options)

        predict = ["-m", "mmbodyparse", "predict", "a.jpg", "--out", "out", "--device", device]
        start = time.perf_counter()
        run_python(*predict)
        first_use = {"`predict` on one image, first use": time.perf_counter() - start}
        functions = {
            "`import torch`": lambda: run_python("-c", "import torch"),
            "`predict` on one image": lambda: run_python(*predict),
        }
        seconds = time_alternately(functions, repeats) | first_use
    print("\n| Whole process | Seconds | Over `import torch` |\n|---|---|---|")
    for name, value in seconds.items():
        print(f"| {name} | {value:.2f} | {value / seconds['`import torch`']:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=zoo.PARSERS)
    parser.add_argument("--data-root", type=Path, default=Path("data/pascal_person_part"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=12, help="the number of images")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--no-start", action="store_true", help="skip the start time")
    args = parser.parse_args()
    images = read_images(args.data_root, args.count)
    if args.models:
        measure_parsers(images, args.models, args.device, args.repeats)
    if not args.no_start:
        measure_start(images[0], args.device, 2 * args.repeats + 1)


if __name__ == "__main__":
    main()
