"""Leeds Sports Pose and its extension (Johnson and Everingham 2010, 2011)."""

from pathlib import Path
from typing import Any

import numpy as np
from mmpose.datasets.datasets import BaseCocoStyleDataset
from mmpose.registry import DATASETS
from PIL import Image
from scipy.io import loadmat

from mmbodyparse.errors import InputError
from mmbodyparse.fileio.figures import write_figures
from mmbodyparse.structures.names import mirror_name, split_side
from mmbodyparse.structures.skeletons import LSP_JOINTS, LSP_LINKS, LSP_SIGMAS

# The directory and the image range of each split. The official training set is `train` plus `tune`.
_SPLITS = {
    "train": ("lsp", slice(0, 800)),
    "tune": ("lsp", slice(800, 1000)),
    "test": ("lsp", slice(1000, None)),
    "extension": ("lspet", slice(None)),
}


def _create_keypoint_info(index: int, name: str) -> dict[str, Any]:
    side, part = split_side(name)
    return dict(
        name=name,
        id=index,
        color={"left": [0, 255, 0], "right": [255, 128, 0]}.get(side or "", [51, 153, 255]),
        type="lower" if part in ("hip", "knee", "ankle") else "upper",
        swap=mirror_name(name) if side else "",
    )


def _create_record(path: Path, joints: np.ndarray) -> dict[str, Any]:
    """Return the record of an image with one person, whose `joints` (14,3) are x, y, labeled."""
    with Image.open(path) as image:
        box = np.array([[0, 0, *image.size]], np.float32)
    return dict(
        img_path=str(path),
        bbox=box,
        bbox_score=np.ones(1, np.float32),
        keypoints=joints[None, :, :2].copy(),
        keypoints_visible=joints[None, :, 2].copy(),
    )


@DATASETS.register_module()
class LSPDataset(BaseCocoStyleDataset):
    """LSP: one labeled person per image. The box is the whole image, so it leaks no joints.

    Args:
        data_root: Contains `lsp/` and `lspet/`, each with `images/` and `joints.mat`.
        split: "train" (LSP 1-800), "tune" (801-1000), "test" (from 1001), "extension", or a list
            of these. A split that is listed twice is repeated.
        **kwargs: As for `BaseCocoStyleDataset`.
    """

    METAINFO = dict(
        dataset_name="lsp",
        keypoint_info={
            index: _create_keypoint_info(index, name) for index, name in enumerate(LSP_JOINTS)
        },
        skeleton_info={
            index: dict(link=(LSP_JOINTS[parent], LSP_JOINTS[child]), id=index)
            for index, (parent, child) in enumerate(LSP_LINKS)
        },
        joint_weights=[1.0] * len(LSP_JOINTS),
        sigmas=list(LSP_SIGMAS),
    )

    def __init__(self, data_root: str, split: str | list[str] = "train", **kwargs: Any) -> None:
        self.splits = [split] if isinstance(split, str) else list(split)
        super().__init__(data_root=data_root, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        people = [person for split in self.splits for person in self._load_split(split)]
        return [dict(person, id=index, img_id=index) for index, person in enumerate(people)]

    def _load_split(self, split: str) -> list[dict[str, Any]]:
        if split not in _SPLITS:
            raise InputError(f"split must be one of {list(_SPLITS)}; got {split!r}.")
        name, image_range = _SPLITS[split]
        directory = Path(self.data_root) / name
        if not (directory / "joints.mat").is_file():
            raise InputError(
                f"{directory / 'joints.mat'} does not exist. Set --data-root to the directory "
                "that contains lsp/ and lspet/."
            )
        joints = loadmat(str(directory / "joints.mat"))["joints"].astype(np.float32)
        if name == "lsp":  # (3,14,N); the flag marks occlusion, and every position is valid
            joints = joints.transpose(2, 1, 0)
            joints[..., 2] = 1
        else:  # (14,3,N); the flag marks the joints that are labeled
            joints = joints.transpose(2, 0, 1)
            joints = joints * (joints[..., 2:] > 0)
        digit_count = 4 if name == "lsp" else 5
        people = []
        for index in range(len(joints))[image_range]:
            path = directory / "images" / f"im{index + 1:0{digit_count}}.jpg"
            if not path.is_file():
                raise InputError(f"{path} is in joints.mat but does not exist.")
            people.append(_create_record(path, joints[index]))
        if not people:
            raise InputError(
                f"{directory} has {len(joints)} images, and none in the split {split!r}."
            )
        return people


@DATASETS.register_module()
class FigurePoseDataset(LSPDataset):
    """Generated articulated figures with LSP's joints, written to `data_root` on first use."""

    def _load_split(self, split: str) -> list[dict[str, Any]]:
        figures = write_figures(Path(self.data_root), split)
        return [_create_record(path, joints) for path, joints in figures.items()]
