"""The hook that reports test images that were also used for validation."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import DATASETS, HOOKS
from mmengine.runner import Runner


def _list_image_paths(dataset: Any) -> set[str]:
    return {dataset.get_data_info(index)["img_path"] for index in range(len(dataset))}


@HOOKS.register_module()
class SplitOverlapHook(Hook):
    """Adds the test metric `images_also_in_validation` if the two datasets share any image."""

    priority = "HIGHEST"  # before the hooks that log and save the metrics

    def before_test(self, runner: Runner) -> None:
        self._overlap_count = 0
        if val_dataloader := runner.cfg.get("val_dataloader"):
            val_paths = _list_image_paths(DATASETS.build(val_dataloader["dataset"]))
            self._overlap_count = len(val_paths & _list_image_paths(runner.test_dataloader.dataset))

    def after_test_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if self._overlap_count and metrics is not None:
            # LoggerHook writes an integer metric to JSON as null.
            metrics["images_also_in_validation"] = float(self._overlap_count)
            runner.logger.warning(
                f"{self._overlap_count} test images are also validation images, so these scores "
                "are not independent of anything selected on validation. Add a `test` split."
            )
