"""Derives short configs, which use only upstream's components and the head, from ours."""

from typing import Any

from mmengine.config import Config

from mmbodyparse.paths import get_config_directory
from mmbodyparse.structures.classes import PASCAL, make_palette


class Variable(str):
    """A reference to a variable of the generated config."""


def _format_value(value: Any) -> str:
    if isinstance(value, dict) and all(key.isidentifier() for key in value):
        return f"dict({', '.join(f'{key}={_format_value(item)}' for key, item in value.items())})"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    return value if isinstance(value, Variable) else repr(value)


def _format_config(**variables: Any) -> str:
    return "".join(f"{name} = {_format_value(value)}\n" for name, value in variables.items())


def _read_config(name: str) -> dict:
    return Config.fromfile(get_config_directory() / name, import_custom_modules=False).to_dict()


def _convert_transform(step: dict) -> list[dict]:
    """Return the MMSeg transforms that correspond to one of ours."""
    scale = (round((step.get("area", 0) * 4 / 3) ** 0.5),) * 2  # the longer side, at 4:3
    match step["type"]:
        case "ResizeToArea":
            return [dict(type="Resize", scale=scale, keep_ratio=True)]
        case "RandomAffineCrop":
            ratio_range = step["ratio_range"]
            return [
                dict(type="RandomResize", scale=scale, ratio_range=ratio_range, keep_ratio=True),
                dict(type="RandomRotate", prob=step["rotate_prob"], degree=step["degree"]),
                dict(type="RandomCrop", crop_size=step["crop_size"], cat_max_ratio=0.8),
            ]
    names = dict(LoadPartMask="LoadAnnotations", RandomPartFlip="RandomFlip")
    return [dict(step, type=names.get(step["type"], step["type"]))]


def create_segmentation_config(package: str) -> str:
    """Return the source of the ResNet-101 config on Pascal-Person-Part."""
    cfg = _read_config("attentive/attentive_r101_4xb4-20k_pascal-336x336.py")
    model = dict(cfg["model"], type="EncoderDecoder")
    model["decode_head"]["in_channels"] = [256, 512, 1024, 2048]
    for loss in model["decode_head"]["loss_decode"]:
        if loss["type"] == "BatchedLovaszLoss":
            loss.update(type="LovaszLoss", reduction="none")
    optim_wrapper = cfg["optim_wrapper"]
    custom_keys = dict(backbone=optim_wrapper["paramwise_cfg"]["custom_keys"]["backbone"])
    pipelines = {
        name: [converted for step in cfg[name] for converted in _convert_transform(step)]
        for name in ("train_pipeline", "test_pipeline")
    }

    def create_dataloader(split: str, pipeline: str) -> dict:
        dataset = f"dict(dataset, ann_file='{split}_id.txt', pipeline={pipeline})"
        return dict(dataset=Variable(dataset))

    bases = ["datasets/pascal_voc12.py", "schedules/schedule_20k.py", "default_runtime.py"]
    return _format_config(
        _base_=[f"mmseg::_base_/{name}" for name in bases],
        custom_imports=dict(imports=[package]),
        model=model,
        dataset=dict(
            type="BaseSegDataset",
            data_root=cfg["data_root"],
            data_prefix=dict(img_path="JPEGImages", seg_map_path="SegmentationPart"),
            metainfo=dict(classes=list(PASCAL), palette=list(map(list, make_palette(len(PASCAL))))),
        ),
        **pipelines,
        train_dataloader=create_dataloader("train", "train_pipeline"),
        val_dataloader=create_dataloader("val", "test_pipeline"),
        test_dataloader=Variable("val_dataloader"),
        optim_wrapper=dict(
            _delete_=True,
            type="OptimWrapper",
            optimizer=optim_wrapper["optimizer"],
            paramwise_cfg=dict(norm_decay_mult=0.0, custom_keys=custom_keys),
            clip_grad=optim_wrapper["clip_grad"],
        ),
        param_scheduler=cfg["param_scheduler"],
    )


def create_pose_config(package: str) -> str:
    """Return the source of MMPose's ResNet-101 baseline on MPII, with HCRN as its head."""
    head = _read_config("hcrn/hcrn_r101_1xb32-100k_mpii-256x256.py")["model"]["head"]
    # `loss=None` selects the head's binary cross-entropy instead of the baseline's MSE.
    head = {key: head[key] for key in ("type", "hierarchy", "radius")} | dict(loss=None)
    directory = "mmpose::body_2d_keypoint/topdown_heatmap/mpii/"
    return _format_config(
        _base_=Variable(f"({directory!r}\n'td-hm_res101_8xb64-210e_mpii-256x256.py')"),
        custom_imports=dict(imports=[package]),
        model=dict(head=head),
    )
