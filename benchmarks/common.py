"""Timing, sample images, and the baselines that the benchmarks compare with."""

import resource
import statistics
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from skimage import data

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "tests/support"), str(ROOT / "tests/reference")]


def time_alternately(functions, repeats=7, average=statistics.median):
    """Return the average seconds of each named function. They alternate, after a warm-up round."""
    times = {name: [] for name in functions}
    for _ in range(repeats + 1):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            times[name].append(time.perf_counter() - start)
    return {name: average(values[1:]) for name, values in times.items()}


def get_peak_megabytes():
    """Return the peak resident memory of this process, on Linux."""
    # `ru_maxrss` survives `exec`, so a subprocess would report its parent's peak.
    for line in Path("/proc/self/status").read_text().splitlines():
        if line.startswith("VmHWM"):
            return int(line.split()[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def create_image(width, height, across=1):
    """Return scikit-image's astronaut, repeated `across` times side by side."""
    tiled = np.tile(data.astronaut(), (1, across, 1))
    return cv2.resize(tiled, (width, height), interpolation=cv2.INTER_CUBIC)


def apply_dense_crf(image, probabilities, weight=3.0, xy=10.0, rgb=10.0, smoothness=3.0):
    """Run five iterations of pydensecrf2, with a Gaussian and a bilateral term."""
    from pydensecrf.densecrf import DenseCRF2D

    class_count, height, width = probabilities.shape
    crf = DenseCRF2D(width, height, class_count)
    crf.setUnaryEnergy(-np.log(probabilities.reshape(class_count, -1).clip(1e-8)))
    crf.addPairwiseGaussian(sxy=3, compat=smoothness)
    crf.addPairwiseBilateral(sxy=xy, srgb=rgb, rgbim=np.ascontiguousarray(image), compat=weight)
    return np.array(crf.inference(5)).reshape(probabilities.shape)


def apply_guided_filter(image, probabilities, radius=4, epsilon=1e-3):
    """Filter each class (He et al. 2010), guided by the grayscale image."""

    def apply_box_filter(plane):
        return cv2.blur(plane, (2 * radius + 1,) * 2)

    guide = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) / np.float32(255)
    guide_mean = apply_box_filter(guide)
    variance, filtered = apply_box_filter(guide * guide) - guide_mean**2 + epsilon, []
    for plane in probabilities:
        mean = apply_box_filter(plane)
        slope = (apply_box_filter(guide * plane) - guide_mean * mean) / variance
        intercept = mean - slope * guide_mean
        filtered.append(apply_box_filter(slope) * guide + apply_box_filter(intercept))
    return np.stack(filtered)
