"""An evaluator that scores predictions before and after graph refinement."""

import copy
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from mmengine import fileio
from mmengine.evaluator import DumpResults, Evaluator
from mmengine.logging import print_log
from mmseg.structures import SegDataSample
from torch import nn

from mmbodyparse.fileio.images import read_image
from mmbodyparse.fileio.keypoints import PoseFile
from mmbodyparse.graph import BoneTable, Settings, compute_label_map
from mmbodyparse.inference.interfaces import PoseModel, Segmentation
from mmbodyparse.inference.openmmlab import convert_sample
from mmbodyparse.inference.people import People
from mmbodyparse.inference.pipeline import find_people, refine_probabilities
from mmbodyparse.seg.evaluation.person_metrics import PersonMetric
from mmbodyparse.seg.segmentors.tta import set_prediction

_MAX_THREADS = 8


def _read_sample_image(sample: SegDataSample) -> np.ndarray:
    return read_image(fileio.get(sample.img_path), name=sample.img_path)


@dataclass(frozen=True)
class SampleRefiner:
    """Applies the inference pipeline to the predictions of a runner's segmentor.

    Attributes:
        decode_head: The segmentor's head, which gives the meaning of `seg_logits`.
        bones: The bone table of the dataset's classes.
        settings: The graph's parameters.
        pose_source: A pose model, a pose file, or None to refine without poses.
    """

    decode_head: nn.Module | None
    bones: BoneTable
    settings: Settings
    pose_source: PoseModel | PoseFile | None

    def submit_samples(
        self, samples: Sequence[SegDataSample], pool: ThreadPoolExecutor, store_people: bool
    ) -> list[Future]:
        """Run the pose model on a batch, and start a job that refines each sample in place.

        Args:
            samples: The segmentor's predictions.
            pool: Decodes the images and solves the graphs.
            store_people: Also set `pred_people`, for a `PersonMetric`.
        """
        decoded_images = pool.map(_read_sample_image, samples)
        segmentations = [convert_sample(sample, self.decode_head) for sample in samples]
        images, source = list(decoded_images), self.pose_source
        if source is None:
            people = [People.create_empty()] * len(samples)
        elif isinstance(source, PoseFile):
            people = [
                People.from_poses(source[sample.img_path], compute_label_map(maps), self.bones)
                for sample, (maps, _) in zip(samples, segmentations, strict=True)
            ]
        else:
            people = find_people(source, images, segmentations, self.bones)
        return [
            pool.submit(self._refine_sample, *inputs, store_people and source is not None)
            for inputs in zip(samples, images, segmentations, people, strict=True)
        ]

    def _refine_sample(
        self,
        sample: SegDataSample,
        image: np.ndarray,
        segmentation: Segmentation,
        people: People,
        store_people: bool,
    ) -> None:
        refined = refine_probabilities(
            image, segmentation.probabilities, people, self.bones, self.settings
        )
        device = sample.seg_logits.data.device
        set_prediction(sample, torch.from_numpy(refined).to(device), self.decode_head)
        if store_people:
            is_body = (sample.pred_sem_seg.data[0] > 0).cpu().numpy()
            person_ids = people.compute_owner_map(is_body.shape) * is_body
            sample.pred_people = dict(
                person_ids=person_ids, poses=people.poses, scores=people.scores
            )


class RefiningEvaluator(Evaluator):
    """Scores a batch, refines it in place, and scores it again.

    A loop passes its outputs to the evaluator before any hook sees them, so only here does a
    change reach the metrics, the saved masks and the visualizer alike.

    Args:
        evaluator: The loop's own evaluator, whose metrics get the refined predictions.
        refiner: Refines the samples.
        asynchronous: `process` returns before its batch is refined, so the graph overlaps the next
            forward passes. The metrics still get the batches in order.
    """

    def __init__(self, evaluator: Evaluator, refiner: SampleRefiner, asynchronous: bool) -> None:
        super().__init__(evaluator.metrics)
        self._dataset_meta = evaluator.dataset_meta
        self.refiner, self.asynchronous = refiner, asynchronous
        unrefined_metrics = [
            copy.deepcopy(metric)
            for metric in self.metrics
            if not isinstance(metric, DumpResults | PersonMetric)
            and not getattr(metric, "format_only", False)
        ]
        for metric in unrefined_metrics:
            metric.output_dir = None
        self._unrefined = Evaluator(unrefined_metrics)
        # MMEngine's `get_local_size` raises under torchrun, which sets this variable instead.
        core_count = (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self._thread_count = min(max(core_count, 1), _MAX_THREADS)
        self._pool = ThreadPoolExecutor(self._thread_count, "mmbodyparse")
        self._pending: deque[tuple[Sequence, Any, list[Future]]] = deque()

    def process(self, data_samples: Sequence, data_batch: Any = None) -> None:
        self._unrefined.process(data_samples, data_batch)
        store_people = any(isinstance(metric, PersonMetric) for metric in self.metrics)
        jobs = self.refiner.submit_samples(data_samples, self._pool, store_people)
        self._pending.append((data_samples, data_batch, jobs))
        self._score_pending(max(self._thread_count // len(jobs), 1) if self.asynchronous else 0)

    def _score_pending(self, max_batch_count: int) -> None:
        while len(self._pending) > max_batch_count:
            data_samples, data_batch, jobs = self._pending.popleft()
            for job in jobs:
                job.result()
            super().process(data_samples, data_batch)

    def evaluate(self, size: int) -> dict[str, Any]:
        self._score_pending(0)
        print_log("Before refinement:", "current")
        unrefined = self._unrefined.evaluate(size)
        print_log("After refinement:", "current")
        return super().evaluate(size) | {f"unrefined/{key}": unrefined[key] for key in unrefined}
