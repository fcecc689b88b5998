"""Tracking on clips with known joints: LSP mosaics under a moving, noisy camera."""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from accuracy_people import LSP_SPLITS, make_mosaics, read_lsp

from mmbodyparse import BodyParser
from mmbodyparse.inference.tracking import PersonTracker

FRAME_COUNT = 20


def make_clip(image, rng):
    """Return the frames, and the integer shift (x, y) of each."""
    steps, size = np.arange(FRAME_COUNT), (image.shape[1] + 30, image.shape[0] + 20)
    shifts = np.column_stack([1.5 * steps, 10 + 6 * np.sin(steps / 4)]).round()
    frames = [cv2.warpAffine(image, np.column_stack([np.eye(2), s]), size) for s in shifts]
    noisy = [(f + rng.normal(0, 4, f.shape)).clip(0, 255).astype(np.uint8) for f in frames]
    return noisy, shifts.astype(int)


def measure_clip(results, shifts, true_joints, size):
    """Return the joint errors (T,N,14,2) and identities (T,N), and counts of flips and pixels.

    A person's identity is the most frequent one at their true joints.
    A flip is a pixel whose identity differs from the one that it has in both adjacent frames.
    """
    errors, identities, maps = [], [], []
    columns, rows = np.moveaxis(true_joints.clip(0, (size[1] - 1, size[0] - 1)).astype(int), 2, 0)
    for result, (x, y) in zip(results, shifts, strict=True):
        offsets = result.poses[None, :, :, :2] - (true_joints + np.array([x, y]))[:, None]
        nearest = np.median(np.linalg.norm(offsets, axis=3), axis=2).argmin(axis=1)
        errors.append(offsets[np.arange(len(true_joints)), nearest])
        maps.append(result.person_ids[y : y + size[0], x : x + size[1]])
        identities.append([np.bincount(ids, ids > 0).argmax() for ids in maps[-1][rows, columns]])
    previous, current, following = np.array(maps[:-2]), np.array(maps[1:-1]), np.array(maps[2:])
    is_stable = (previous == following) & (previous > 0) & (current > 0)
    counts = (is_stable & (current != previous)).sum(), is_stable.sum()
    return np.array(errors), np.array(identities), counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path, nargs="?", default="data", help="has lsp/")
    parser.add_argument("--model", default="small")
    parser.add_argument("--split", choices=LSP_SPLITS, default="val")
    parser.add_argument("--limit", type=int, default=18, help="the number of LSP images")
    args = parser.parse_args()
    model, rng = BodyParser(args.model, refine=False), np.random.default_rng(0)
    measurements = {"Untracked": [], "Tracked": []}
    for image, joints in make_mosaics(read_lsp(args.data_root, args.split, args.limit)):
        frames, shifts = make_clip(image, rng)
        untracked, tracker = model(frames), PersonTracker()
        tracked = [
            replace(result, people=tracker.track_people(result.people)) for result in untracked
        ]
        for clips, results in zip(measurements.values(), (untracked, tracked), strict=True):
            clips.append(measure_clip(results, shifts, joints, image.shape))
    print("| | Identity switches | Flipped pixels | Median jitter | Median error |")
    print("|---|---|---|---|---|")
    for name, clips in measurements.items():
        errors, identities, counts = zip(*clips, strict=True)
        errors, (flips, pixels) = np.concatenate(errors, axis=1), np.sum(counts, axis=0)
        switches = np.diff(np.concatenate(identities, axis=1), axis=0) != 0
        jitter, error = (
            np.median(np.linalg.norm(offsets, axis=3))
            for offsets in (np.diff(errors, axis=0), errors)
        )
        print(
            f"| {name} | {switches.sum()} of {switches.size} | {flips / pixels:.3%} "
            f"| {jitter:.2f} px | {error:.2f} px |"
        )


if __name__ == "__main__":
    main()
