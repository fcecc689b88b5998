"""The hook that refines any MMSeg segmentor's predictions with the graph."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from mmengine.hooks import EmptyCacheHook, Hook, IterTimerHook, LoggerHook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.keypoints import PoseFile
from mmbodyparse.graph import BoneTable, Settings
from mmbodyparse.graph.bones import Bones
from mmbodyparse.inference.interfaces import PoseModel
from mmbodyparse.inference.loading import load_pose_model

from .setup_check import unwrap_model


def _may_read_predictions(hook: Hook, mode: str) -> bool:
    """Return whether `hook` might use the outputs of an iteration of `mode`, "val" or "test"."""
    from mmseg.engine import SegVisualizationHook

    if type(hook) in (EmptyCacheHook, IterTimerHook, LoggerHook):
        return False
    if type(hook) is SegVisualizationHook:
        return hook.draw
    return f"after_{mode}_iter" in hook.get_triggered_stages()


@HOOKS.register_module()
class GraphRefinementHook(Hook):
    """Refines predictions in validation and testing, and also reports `unrefined/` metrics.

    By default a pretrained pose model finds the people, if the classes are body parts. The graph
    runs on a thread pool during the next forward passes, unless another hook reads the outputs.

    Args:
        pose_config: An MMPose config of another top-down model.
        pose_checkpoint: Its checkpoint.
        pose_file: A COCO-style keypoint file to read poses from instead.
        skeleton: The joint order of `pose_file`, if it does not name its joints.
        use_pose: False refines without poses.
        bones: As for `refine`; by default derived from the dataset's class names.
        pose_model: The pretrained model to use without `pose_config`: "pose" or "pose_tiny".
        **settings: Fields of `mmbodyparse.graph.Settings`. They override the `graph_settings` of
            the tested checkpoint.
    """

    def __init__(
        self,
        pose_config: str | None = None,
        pose_checkpoint: str | None = None,
        pose_file: str | None = None,
        skeleton: str | Sequence[str] | None = None,
        use_pose: bool = True,
        bones: Bones | None = None,
        pose_model: str = "pose",
        **settings: Any,
    ) -> None:
        if sum(map(bool, (pose_config or pose_checkpoint, pose_file, not use_pose))) > 1:
            raise InputError(
                f"Set only one of pose_config, pose_file and use_pose=False; got {pose_config=}, "
                f"{pose_checkpoint=}, {pose_file=}, {use_pose=}."
            )
        self.settings, self.bones, self.use_pose = Settings(**settings), bones, use_pose
        self.pose_file = PoseFile(pose_file, skeleton) if pose_file else None
        self._explicit_settings = settings
        self._pose_model_arguments = pose_model, pose_config, pose_checkpoint
        self._requires_bones = bool(pose_config or pose_file)

    @cached_property
    def _pose_model(self) -> PoseModel:
        with torch.random.fork_rng(devices=[]):  # building a model must not change a training run
            return load_pose_model(*self._pose_model_arguments)

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        stored_settings = checkpoint.get("meta", {}).get("graph_settings") or {}
        self.settings = Settings(**(stored_settings | self._explicit_settings))

    def before_train(self, runner: Runner) -> None:
        # The settings of the initial checkpoint were not selected for the model being trained.
        self.settings = Settings(**self._explicit_settings)
        if runner.val_loop is not None:  # an invalid pose source fails now, not hours later
            self.before_val(runner)

    def before_val(self, runner: Runner) -> None:
        self._replace_evaluator(runner, runner.val_loop, "val")

    def before_test(self, runner: Runner) -> None:
        from mmbodyparse.seg.segmentors.tta import configure_tta

        configure_tta(runner)
        self._replace_evaluator(runner, runner.test_loop, "test")

    def _replace_evaluator(self, runner: Runner, loop: Any, mode: str) -> None:
        # MMPose configs import this module too, and need not import MMSegmentation.
        from mmbodyparse.engine.evaluator import RefiningEvaluator, SampleRefiner

        if isinstance(loop.evaluator, RefiningEvaluator):
            loop.evaluator.refiner = replace(loop.evaluator.refiner, settings=self.settings)
            return
        dataset = loop.dataloader.dataset
        classes = dataset.metainfo["classes"]
        bones = self._resolve_bones(classes)
        pose_source = self._load_pose_source(dataset) if bones.allowed_classes.any() else None
        poses = (
            "without poses"
            if pose_source is None
            else f"with bones ({bones.describe_bones(classes)})"
        )
        runner.logger.info(f"Graph refinement {poses}. {self.settings}")
        decode_head = getattr(unwrap_model(runner.model), "decode_head", None)
        loop.evaluator = RefiningEvaluator(
            loop.evaluator,
            SampleRefiner(decode_head, bones, self.settings, pose_source),
            asynchronous=not any(_may_read_predictions(hook, mode) for hook in runner.hooks),
        )

    def _resolve_bones(self, classes: Sequence[str]) -> BoneTable:
        if self.bones is not None:
            return BoneTable.from_spec(self.bones, len(classes))
        bones = BoneTable.from_names(classes)
        if self._requires_bones and not bones.allowed_classes.any():
            raise InputError(f"Set the hook's `bones`: none of {classes} is a known body part.")
        return bones

    def _load_pose_source(self, dataset: Any) -> PoseModel | PoseFile | None:
        if self.pose_file is not None:
            infos = map(dataset.get_data_info, range(len(dataset)))
            self.pose_file.validate_images([info["img_path"] for info in infos])
            return self.pose_file
        return self._pose_model if self.use_pose else None
