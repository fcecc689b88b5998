"""Tunes the graph for a model on its config's validation set, and prints the hook's config."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mmbodyparse.apis import tuning
from mmbodyparse.apis.prediction_cache import cache_predictions
from mmbodyparse.cli.train import add_config_arguments, get_config_options
from mmbodyparse.errors import InputError
from mmbodyparse.graph import BoneTable, Settings
from mmbodyparse.inference.loading import load_pose_model
from mmbodyparse.structures.classes import ClassMapping


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_config_arguments(parser)
    parser.add_argument("checkpoint")
    parser.add_argument("--pose-config", help="default: the pretrained pose model")
    parser.add_argument("--pose-checkpoint")
    parser.add_argument("--no-pose", action="store_true", help="tune the graph without poses")
    parser.add_argument(
        "--class-map",
        nargs="+",
        metavar="CLASS=TARGET",
        help="score CLASS as TARGET; default: the class_map of the config's val_evaluator",
    )
    parser.add_argument("--cache-dir", type=Path, default=Path("work_dirs/graph_cache"))
    parser.add_argument("--trials", type=int, default=25, help="the most settings to evaluate")
    args = parser.parse_args(arguments)
    if not all(entry.count("=") == 1 for entry in args.class_map or ()):
        parser.error(f"--class-map takes entries such as skirt=background; got {args.class_map}")
    return args


def read_dataset(dataset_config: dict) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the RGB images and labels of an MMSeg dataset, at their original size."""
    from mmengine.registry import DATASETS, DefaultScope

    from mmbodyparse.config import is_loading_transform

    pipeline = [step for step in dataset_config["pipeline"] if is_loading_transform(step)]
    with DefaultScope.overwrite_default_scope("mmseg"):
        dataset = DATASETS.build({**dataset_config, "pipeline": pipeline})
    for index in range(len(dataset)):
        record = dataset[index]
        yield np.ascontiguousarray(record["img"][..., ::-1]), record["gt_seg_map"]


def main(arguments: Sequence[str] | None = None) -> None:
    args = parse_arguments(arguments)
    from mmbodyparse.config import iterate_dicts
    from mmbodyparse.inference.openmmlab import MMSegParser

    parser = MMSegParser(args.config, args.checkpoint, options=get_config_options(args))
    config = parser.predictor.cfg
    class_maps = [node.get("class_map") for node in iterate_dicts(config.val_evaluator)]
    class_map = dict(entry.split("=") for entry in args.class_map or ())
    mapping = ClassMapping(parser.classes, next(filter(None, [class_map, *class_maps]), None))
    pose_options = dict(pose_config=args.pose_config, pose_checkpoint=args.pose_checkpoint)
    if args.no_pose or not BoneTable.from_names(parser.classes).allowed_classes.any():
        pose_model, names, hook_options = None, tuning.SETTINGS_WITHOUT_POSE, dict(use_pose=False)
    else:
        pose_model = load_pose_model("pose", args.pose_config, args.pose_checkpoint)
        names, hook_options = tuple(tuning.SEARCH_GRID), pose_options if args.pose_config else {}

    samples = read_dataset(config.val_dataloader.dataset)
    paths = cache_predictions(parser, pose_model, samples, args.cache_dir)
    unrefined = tuning.score_predictions(paths, lambda cached: cached.probabilities, mapping)
    start = Settings(**parser.graph_settings)
    settings, refined = tuning.tune_settings(paths, mapping, start, names, args.trials)
    options = ", ".join(f"{name}={value!r}" for name, value in (settings | hook_options).items())
    print(f"mIoU {unrefined:.2f} unrefined, {refined:.2f} refined, on {len(paths)} images.")
    print(f"custom_hooks = [dict(type='GraphRefinementHook', {options})]")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
