"""Times `refine` against DenseCRF and the reference implementation, and on large inputs."""

import subprocess
import sys
import tempfile

import cv2
import numpy as np
from common import apply_dense_crf, create_image, get_peak_megabytes, time_alternately

from mmbodyparse.graph import PartMaps, Settings, refine
from mmbodyparse.structures.classes import BODY_PARTS

WIDTH, HEIGHT = 500, 375
LARGE_INPUTS = ((500, 375, 20), (1920, 1080, 8), (1920, 1080, 20), (4000, 3000, 8))


def load_inputs(path, width, height, class_count=None):
    """Return an image, the saved probabilities split into `class_count`, and `refine`'s options."""
    with np.load(path) as file:
        source, scale = file["probabilities"], (width / WIDTH, height / HEIGHT)
        part_maps = PartMaps(file["boxes"] * (*scale, *scale), file["parts"])
        options = dict(poses=file["poses"] * (*scale, 1), part_maps=part_maps)
    part_ids = np.append(0, np.arange((class_count or len(source)) - 1) % (len(source) - 1) + 1)
    probabilities = np.empty((len(part_ids), height, width), np.float32)
    for plane, part_id in zip(probabilities, part_ids, strict=True):
        cv2.resize(
            source[part_id] / np.float32((part_ids == part_id).sum()), (width, height), plane
        )
    bones = {BODY_PARTS[i]: np.flatnonzero(part_ids == i) for i in range(1, len(source))}
    return create_image(width, height, across=2), probabilities, dict(options, bones=bones)


def compare_with_baselines(path):
    from graph_reference import ReferenceGraph, compute_slic_layers

    image, probabilities, options = load_inputs(path, WIDTH, HEIGHT)
    all_pixels = Settings(confidence_threshold=1)

    def run_reference():
        layers = compute_slic_layers(image, all_pixels.superpixels)
        return ReferenceGraph(image, layers, spacing=15).refine_probabilities(
            probabilities, all_pixels
        )

    functions = {
        "refine": lambda: refine(image, probabilities, **options),
        "refine, every pixel": lambda: refine(image, probabilities, **options, settings=all_pixels),
        "DenseCRF, sigmas 10 and 10": lambda: apply_dense_crf(image, probabilities),
        "DenseCRF, sigmas 80 and 13": lambda: apply_dense_crf(image, probabilities, 10, 80, 13),
    }
    times = time_alternately(functions, 9)
    times |= time_alternately({"scikit-image and BiCGSTAB": run_reference}, 1)
    for name, seconds in times.items():
        print(f"{name:27} {1000 * seconds:7.1f} ms {seconds / times['refine']:6.1f}x")


def time_large_input(path, width, height, class_count):
    image, probabilities, options = load_inputs(path, width, height, class_count)
    times = time_alternately({"refine": lambda: refine(image, probabilities, **options)}, 2)
    print(
        f"{width}x{height}, {class_count} classes: {times['refine']:.3f} s, "
        f"process peak {get_peak_megabytes():.0f} MB"
    )


def main():
    from mmbodyparse import BodyParser

    result = BodyParser(refine=False)(create_image(WIDTH, HEIGHT, across=2))
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        boxes, parts = result.part_maps
        arrays = dict(probabilities=result.probabilities, poses=result.poses)
        np.savez(file.name, **arrays, boxes=boxes, parts=parts)
        for size in ((), *LARGE_INPUTS):  # separate processes have separate peak memory
            subprocess.run([sys.executable, __file__, file.name, *map(str, size)], check=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    elif len(sys.argv) == 2:
        compare_with_baselines(sys.argv[1])
    else:
        time_large_input(sys.argv[1], *map(int, sys.argv[2:]))
