"""Saves test predictions through the safe writer, from every rank.

Upstream's writers name files by the image's base name, replace existing files, and draw on rank
0 alone.
"""

import os
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from mmengine.dist import barrier
from mmengine.evaluator import DumpResults
from mmengine.hooks import Hook
from mmengine.runner import Runner
from PIL import Image

from mmbodyparse.fileio.images import read_image
from mmbodyparse.fileio.writer import Output, check_outputs

# An image path and, in a pose dataset, an annotation id.
type SampleKey = tuple[str, Any]


def _get_sample_key(sample: Any) -> SampleKey:
    """Return the key of a data info dict or of a predicted data sample."""
    is_pose = "bbox" in sample or "pred_instances" in sample
    return str(sample.get("img_path")), sample.get("id") if is_pose else None


def _iterate_data_infos(dataset: Any) -> Iterator[dict]:
    return map(dataset.get_data_info, range(len(dataset)))


def get_sample_names(dataset: Any) -> dict[SampleKey, str]:
    """Return a unique relative path, without a suffix, for each sample in the dataset's order.

    It is the `sample_id` of a `BodyPartDataset`, or else the image's path under the images' common
    directory. Images that differ only in their suffix keep it, and the instances of one image get
    their annotation id.
    """
    infos = {_get_sample_key(info): info for info in _iterate_data_infos(dataset)}
    sample_ids = {key: info["sample_id"] for key, info in infos.items() if "sample_id" in info}
    if len(set(sample_ids.values())) == len(infos):
        return sample_ids
    paths = {path: Path(os.path.abspath(path)) for path, _ in infos}
    root = os.path.commonpath(path.parent for path in paths.values())
    stem_counts = Counter(path.with_suffix("") for path in paths.values())
    instance_counts = Counter(path for path, _ in infos)
    names = {}
    for image_path, instance_id in infos:
        path = paths[image_path]
        if stem_counts[path.with_suffix("")] == 1:
            path = path.with_suffix("")
        instance = f"_{instance_id}" if instance_counts[image_path] > 1 else ""
        names[image_path, instance_id] = f"{path.relative_to(root).as_posix()}{instance}"
    return names


class _SampleWriterHook(Hook):
    """Writes one file for each test sample.

    Args:
        directory: The output directory.
        overwrite: Replace files that are not this checkpoint's results for the same image.
    """

    suffix: str

    def __init__(self, directory: str | Path, overwrite: bool = False) -> None:
        self.directory, self.overwrite = directory, overwrite
        self._outputs: dict[SampleKey, Output] = {}

    def write_sample(self, runner: Runner, sample: Any, path: Path) -> None:
        raise NotImplementedError

    def before_test(self, runner: Runner) -> None:
        dataset = runner.test_dataloader.dataset
        names = get_sample_names(dataset)
        for info in _iterate_data_infos(dataset):
            key = _get_sample_key(info)
            name = names[key] + self.suffix
            sources = filter(None, (info["img_path"], info.get("seg_map_path"), runner._load_from))
            self._outputs[key] = Output(self.directory, name, [name], sources, self.overwrite)
        check_outputs(self._outputs.values())
        barrier()  # no rank writes while another checks

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Sequence = ()
    ) -> None:
        for sample in outputs:
            output = self._outputs[_get_sample_key(sample)]
            with output, output.stage_file() as path:
                self.write_sample(runner, sample, path)


class MaskWriterHook(_SampleWriterHook):
    """Saves predicted class ids as PNG files, as `IoUMetric(output_dir=...)` encodes them."""

    suffix = ".png"

    def write_sample(self, runner: Runner, sample: Any, path: Path) -> None:
        labels = sample.pred_sem_seg.data[0].cpu().numpy() + sample.get("reduce_zero_label", False)
        Image.fromarray(labels.astype(np.uint8 if labels.max() < 256 else np.uint16)).save(path)


class VisualizationWriterHook(_SampleWriterHook):
    """Saves each prediction as the config's visualizer draws it."""

    suffix = ".jpg"

    def write_sample(self, runner: Runner, sample: Any, path: Path) -> None:
        visualizer, options = runner.visualizer, {}
        if "pred_instances" in sample:
            from mmpose.structures import merge_data_samples

            sample = merge_data_samples([sample])  # maps heatmaps to image coordinates
            options = dict(draw_gt=False, draw_bbox=True, draw_heatmap=True)
        image = np.array(read_image(sample.img_path))
        # The drawing methods are `master_only`, although they do not communicate.
        with patch("mmengine.dist.utils.is_main_process", return_value=True):
            visualizer.dataset_meta = runner.test_dataloader.dataset.metainfo
            if options:
                visualizer.set_dataset_meta(visualizer.dataset_meta)
            visualizer.add_datasample(path.name, image, sample, out_file=str(path), **options)


class KeypointDumpMetric(DumpResults):
    """Pickles a pose model's predictions, as `DumpResults` does.

    Args:
        path: A `.pkl` file, or the directory of `predictions.pkl`.
        checkpoint: The checkpoint whose earlier predictions may be replaced.
        overwrite: Replace any other file.
    """

    default_prefix = "dump"

    def __init__(self, path: str, checkpoint: str, overwrite: bool = False) -> None:
        super().__init__(path if path.endswith(".pkl") else f"{path}/predictions.pkl")
        self._output = Output.for_file(self.out_file_path, [checkpoint], overwrite)
        self._output.check_conflicts()

    def compute_metrics(self, results: list) -> dict:
        self._output.commit_bytes(pickle.dumps(results))
        return {}
