"""IoU after merging classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmseg.evaluation import IoUMetric
from mmseg.registry import METRICS

from mmbodyparse.structures.classes import ClassMapping


@METRICS.register_module()
class PartIoUMetric(IoUMetric):
    """`IoUMetric` with a class mapping applied to both predictions and labels.

    Args:
        class_map: Maps class names to the names they count as, such as
            `dict(skirt="background")`.
        **kwargs: As for `IoUMetric`.
    """

    def __init__(self, class_map: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.class_map = class_map

    @property
    def dataset_meta(self) -> dict | None:
        """The dataset's metainfo, with the classes that remain after the mapping."""
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, dataset_meta: dict) -> None:
        mapping = ClassMapping(dataset_meta["classes"], self.class_map)
        self._lookup_table = torch.tensor(mapping.lookup_table, dtype=torch.long)
        self._dataset_meta = {**dataset_meta, "classes": mapping.classes}

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Accumulate the intersections and unions of one batch, leaving the samples unchanged."""
        for sample in data_samples:
            lookup_table = self._lookup_table.to(sample["pred_sem_seg"]["data"].device)
            mapped = {
                key: dict(data=lookup_table[sample[key]["data"].to(lookup_table)])
                for key in ("pred_sem_seg", "gt_sem_seg")
                if key in sample
            }
            super().process(data_batch, [{**sample, **mapped}])
