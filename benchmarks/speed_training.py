"""Data loading and training steps of the attentive head and `UPerHead`, through the Runner."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import create_image, time_alternately
from mmengine.runner import Runner
from PIL import Image

from mmbodyparse import BodyParser
from mmbodyparse.config import load_config

IS_GPU = torch.cuda.is_available()
BATCH_SIZE, STEP_COUNT = (16, 10) if IS_GPU else (2, 1)


def write_dataset(root):
    """Write 16 images of 500x375, model-labelled by `small`."""
    image = create_image(500, 375, across=2)
    labels = BodyParser(class_map=dict(skirt="background"))(image).labels
    for directory, suffix, array in (("images", "jpg", image), ("masks", "png", labels)):
        (root / directory / "train").mkdir(parents=True)
        for index in range(16):
            path = root / directory / f"train/{index}.{suffix}"
            Image.fromarray(np.roll(array, index, axis=1)).save(path)


def build_runner(name, root):
    config = load_config(f"ablation/{name}_r50_pascal.py", dict(data_root=root))
    config.update(work_dir=str(root / name), log_level="ERROR")
    config.train_dataloader.update(batch_size=BATCH_SIZE, num_workers=0, persistent_workers=False)
    if IS_GPU:
        config.optim_wrapper.update(type="AmpOptimWrapper", dtype="bfloat16")
    return Runner.from_cfg(config)


def run_steps(model, batch, optimizer):
    for _ in range(STEP_COUNT):
        losses = model.train_step(batch, optimizer)
    losses["loss"].item()  # waits for the device


def main(root):
    write_dataset(root)
    functions = {}
    for name in ("attentive", "uper"):
        runner = build_runner(name, root)
        batches = iter(runner.train_dataloader)
        optimizer = runner.build_optim_wrapper(runner.optim_wrapper)
        functions[name] = partial(run_steps, runner.model, next(batches), optimizer)
    seconds = time_alternately({**functions, "loading": partial(next, batches)}, repeats=5)
    rates = {name: BATCH_SIZE * STEP_COUNT / seconds[name] for name in functions}
    print(f"ResNet-50, 336x336, batch {BATCH_SIZE}, {'bfloat16' if IS_GPU else 'float32'}")
    print(f"Loading: {1000 * seconds['loading'] / BATCH_SIZE:.1f} ms per sample")
    for name, rate in rates.items():
        print(f"{name}: {rate:.2f} images/s, {rate / rates['uper']:.2f}x UPerHead")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
