"""Body-part segmentation datasets."""

import copy
from collections.abc import Sequence
from logging import WARNING
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmseg.datasets import BaseSegDataset
from mmseg.registry import DATASETS

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.figures import write_figures
from mmbodyparse.fileio.layouts import Split, describe_layouts, find_split, pair_files, read_id_list
from mmbodyparse.fileio.text import resolve_class_names
from mmbodyparse.structures.classes import ATR, CIHP, LIP, PASCAL, find_flip_pairs, make_palette

from .transforms import find_swap_labels, replace_stock_transforms

_SAMPLE_META_KEYS = ("sample_id", "flip_pairs", "instance_map_path")
_MAX_REPORTED_ERRORS = 10


def describe_flip_pairs(pairs: Sequence[Sequence[int]], classes: Sequence[str]) -> str:
    """Return a sentence for the log that names the classes that swap under a flip."""
    if any(len(pair) != 2 or not set(pair) <= set(range(len(classes))) for pair in pairs):
        raise InputError(
            f"Flip pairs must be pairs of class ids below {len(classes)}; got {pairs}."
        )
    names = ", ".join(f"{classes[left]} <-> {classes[right]}" for left, right in pairs)
    return f"a flip swaps {names or 'no classes'}."


@DATASETS.register_module()
class BodyPartDataset(BaseSegDataset):
    """Images and masks in any layout that `find_split` knows.

    In the pipeline, `LoadImageFromFile`, `LoadAnnotations` and `RandomFlip` are replaced by
    `LoadUprightImage`, `LoadPartMask` and `RandomPartFlip`. Each data sample gets `sample_id`,
    `flip_pairs` and, where there are instance maps, `instance_map_path`.

    Args:
        split: "train", "tune", "val" or "test", or a list of which the first that exists is used.
            "tune" falls back to "val".
        metainfo: `classes` (see `resolve_class_names`), and optionally `palette` and
            `flip_pairs`. By default, classes whose names differ only in their side are pairs.
        image_directory: The image directory under `data_root`, for a layout that is not known.
        mask_directory: The mask directory under `data_root`.
        skip_unlabeled: Whether images with no mask are left out instead of being an error.
        **kwargs: As for `BaseSegDataset`. `ann_file` names another id list. `data_prefix`
            (`img_path`, `seg_map_path`, optionally `instance_map_path`) names directories that
            hold exactly this split, and `split` is then unused.
    """

    METAINFO: dict[str, Any] = {}

    def __init__(
        self,
        split: str | Sequence[str] = "train",
        metainfo: dict | None = None,
        image_directory: str | None = None,
        mask_directory: str | None = None,
        skip_unlabeled: bool = False,
        **kwargs: Any,
    ) -> None:
        self.split, self.skip_unlabeled = split, skip_unlabeled
        self.image_directory, self.mask_directory = image_directory, mask_directory
        self._has_data_prefix = "img_path" in (kwargs.get("data_prefix") or {})
        kwargs["pipeline"] = pipeline = copy.deepcopy(list(kwargs.get("pipeline") or ()))
        replace_stock_transforms(pipeline)

        metainfo = dict(metainfo or {})
        if not (classes := metainfo.get("classes", self.METAINFO.get("classes"))):
            raise InputError("The dataset needs its class names: metainfo=dict(classes=[...]).")
        metainfo["classes"] = classes = tuple(resolve_class_names(classes))
        metainfo.setdefault("palette", make_palette(len(classes)))
        metainfo.setdefault("flip_pairs", find_flip_pairs(classes))
        if (swap_labels := find_swap_labels(pipeline)) is not None:
            metainfo["flip_pairs"] = swap_labels
        super().__init__(metainfo=metainfo, **kwargs)

    def _find_files(self) -> tuple[str, Split]:
        """Return a description of the split, and its files."""
        if self._has_data_prefix:
            images, masks = (Path(self.data_prefix[key]) for key in ("img_path", "seg_map_path"))
            ids = read_id_list(Path(self.ann_file)) if self.ann_file else None
            return str(images), pair_files(images, masks, ids, self.skip_unlabeled)
        names = [self.split] if isinstance(self.split, str) else list(self.split)
        root = self.data_root or "."
        for name in ["tune", "val"] if self.split == "tune" else names:
            split = find_split(
                root,
                name,
                self.ann_file,
                image_directory=self.image_directory,
                mask_directory=self.mask_directory,
                skip_unlabeled=self.skip_unlabeled,
            )
            if split is None:
                continue
            if name not in names:
                print_log(f"{root} has no split 'tune', so 'val' is used.", "current", WARNING)
            return f"{root}, split {name!r}", split
        raise InputError(
            f"{root} has no images for split={self.split!r}. Expected the id list "
            f"{names[-1]}_id.txt or directories named {names[-1]}. {describe_layouts()}"
        )

    def _get_instance_map_path(self, sample_id: str, mask_path: Path) -> Path | None:
        directory = self.data_prefix.get("instance_map_path")
        return Path(directory, f"{sample_id}.png") if directory else None

    def load_data_list(self) -> list[dict[str, Any]]:
        source, split = self._find_files()
        if split.errors:
            header = f"{source}: {len(split.errors)} invalid files:"
            raise InputError("\n".join([header, *split.errors[:_MAX_REPORTED_ERRORS]]))
        if not split.pairs:
            raise InputError(f"{source} has no images with masks.")
        classes, flip_pairs = self._metainfo["classes"], self._metainfo["flip_pairs"]
        skipped = f" ({len(split.unlabeled)} with no mask left out)" if split.unlabeled else ""
        swaps = describe_flip_pairs(flip_pairs, classes)
        print_log(f"{source}: {len(split.pairs)} images{skipped}; {swaps}", "current")

        num_mask_classes = len(self.METAINFO.get("classes", classes)) + self.reduce_zero_label
        data_list = []
        for sample_id, (image_path, mask_path) in split.pairs.items():
            data_info = dict(
                sample_id=sample_id,
                img_path=str(image_path),
                seg_map_path=str(mask_path),
                num_mask_classes=num_mask_classes,
                ignore_index=self.ignore_index,
                label_map=self.label_map,
                reduce_zero_label=self.reduce_zero_label,
                flip_pairs=flip_pairs,
                seg_fields=[],
            )
            if instance_map_path := self._get_instance_map_path(sample_id, mask_path):
                data_info["instance_map_path"] = str(instance_map_path)
            data_list.append(data_info)
        return data_list

    def prepare_data(self, idx: int) -> Any:
        data_info = self.get_data_info(idx)
        metainfo = {key: data_info[key] for key in _SAMPLE_META_KEYS if key in data_info}
        packed = self.pipeline(data_info)
        samples = packed.get("data_samples", []) if packed else []
        for sample in samples if isinstance(samples, list) else [samples]:  # a list under TTA
            sample.set_metainfo(metainfo)
        return packed


@DATASETS.register_module()
class PascalPersonPartDataset(BodyPartDataset):
    """Pascal-Person-Part (X. Chen et al. 2014; L.-C. Chen et al. 2016)."""

    METAINFO = dict(classes=PASCAL)


@DATASETS.register_module()
class LIPPartDataset(BodyPartDataset):
    """Look Into Person (Gong et al. 2017). The name `LIPDataset` is registered by MMSeg."""

    METAINFO = dict(classes=LIP)


@DATASETS.register_module()
class CIHPDataset(BodyPartDataset):
    """Crowd Instance-level Human Parsing (Gong et al. 2018), with `Human_ids` as instance maps."""

    METAINFO = dict(classes=CIHP)

    def _get_instance_map_path(self, sample_id: str, mask_path: Path) -> Path | None:
        directory = mask_path.parents[sample_id.count("/")].parent / "Human_ids"
        default_path = directory / f"{sample_id}.png" if directory.is_dir() else None
        return super()._get_instance_map_path(sample_id, mask_path) or default_path


@DATASETS.register_module()
class ATRDataset(BodyPartDataset):
    """ATR (Liang et al. 2015)."""

    METAINFO = dict(classes=ATR)


@DATASETS.register_module()
class FigureDataset(PascalPersonPartDataset):
    """Synthetic articulated figures, written to `data_root` on first use."""

    def __init__(self, data_root: str, split: str = "train", **kwargs: Any) -> None:
        write_figures(Path(data_root), split)
        super().__init__(data_root=data_root, split=split, **kwargs)
