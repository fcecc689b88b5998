"""Registered metrics of the people that `GraphRefinementHook` finds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmseg.registry import METRICS

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.masks import read_label_map

from .coco_people import PersonAnnotations, encode_people
from .instance_parsing import compute_instance_parsing_metrics, match_instances


class PersonMetric(BaseMetric):
    """Base class of the metrics for which the hook sets `pred_people` on each sample.

    That is a dict of `person_ids` (H,W), `poses` (N,14,3) and `scores` (N,), as in `ParseResult`.
    """

    default_prefix = "people"

    def get_people(self, sample: dict) -> dict[str, np.ndarray]:
        """Return the sample's `pred_people`."""
        if "pred_people" not in sample:
            raise InputError(
                f"{type(self).__name__} needs custom_hooks=[dict(type='GraphRefinementHook')], "
                "with a pose model or a pose_file."
            )
        return sample["pred_people"]


@METRICS.register_module()
class PersonCocoMetric(PersonMetric):
    """COCO's AP of person masks, and of keypoints over the twelve limb joints.

    `iscrowd` people are ignored, and so are, for masks, people with no outline.

    Args:
        ann_file: A COCO keypoint annotation file that lists every image of the dataset.
        **kwargs: `collect_device` and `prefix` of MMEngine's `BaseMetric`.
    """

    def __init__(self, ann_file: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.annotations = PersonAnnotations(ann_file)

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            people, path = self.get_people(sample), sample["img_path"]
            image_id = self.annotations.find_image_id(path)
            image = self.annotations.images[image_id]
            size = image.get("height"), image.get("width")
            if size != people["person_ids"].shape:
                raise InputError(
                    f"{self.annotations.path} gives {path} the height and width {size}, "
                    f"but the prediction has {people['person_ids'].shape}."
                )
            self.results.append((image_id, encode_people(**people)))

    def compute_metrics(self, results: list) -> dict[str, float]:
        return self.annotations.compute_metrics(dict(results))


@METRICS.register_module()
class InstanceParsingMetric(PersonMetric):
    """AP^p of whole people and AP^r of their parts, for datasets with person ids such as CIHP.

    Each sample needs an `instance_map_path`: an image whose values are 0 or a person's id.
    """

    def _read_person_ids(self, sample: dict, shape: tuple[int, ...]) -> np.ndarray:
        if not (path := sample.get("instance_map_path")):
            raise InputError(
                f"InstanceParsingMetric needs the person ids of {sample['img_path']}; set the "
                "dataset's data_prefix=dict(instance_map_path=...)."
            )
        person_ids = read_label_map(path)
        if person_ids.shape != shape:
            raise InputError(f"{path}: expected the shape {shape}; got {person_ids.shape}.")
        return person_ids

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            people = self.get_people(sample)
            labels, true_labels = (
                sample[key]["data"][0].cpu().numpy() for key in ("pred_sem_seg", "gt_sem_seg")
            )
            true_ids = self._read_person_ids(sample, true_labels.shape)
            num_classes = len(self.dataset_meta["classes"])
            self.results.append(
                match_instances(
                    labels,
                    people["person_ids"],
                    people["scores"],
                    true_labels,
                    true_ids,
                    num_classes,
                )
            )

    def compute_metrics(self, results: list) -> dict[str, float]:
        return compute_instance_parsing_metrics(results)
