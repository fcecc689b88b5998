"""The contract of every config, checked from the root of the clone."""

import json
import re

import numpy as np
import pytest
import torch
import yaml
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.evaluator import Evaluator
from mmengine.optim import build_optim_wrapper
from mmengine.registry import DATASETS, HOOKS, MODELS, PARAM_SCHEDULERS, VISUALIZERS, DefaultScope
from mmengine.visualization import Visualizer
from running import ROOT

from mmbodyparse.backbones import revert_sync_batchnorm
from mmbodyparse.config import iterate_dicts, load_config

CONFIGS = sorted(p for p in (ROOT / "configs").rglob("*.py") if "_base_" not in p.parts)
HEIGHT, WIDTH = 67, 53
# Smaller models of the same structure, by backbone type.
BACKBONE_OVERRIDES = dict(
    TimmViT=dict(pretrained=False, embed_dim=16, num_heads=2),
    TimmBackbone=dict(pretrained=False),
    VGG16FC7=dict(pretrained=False),
    ResNet=dict(stem_channels=8, base_channels=8),
    ResNetV1c=dict(stem_channels=8, base_channels=8),
    SwinTransformer=dict(embed_dims=24),
    CPM=dict(num_stages=2),
    HourglassNet=dict(downsample_times=2, stage_channels=(256, 16, 16), stage_blocks=(1, 1, 1)),
)
each_config = pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)


@pytest.fixture(autouse=True)
def _flush_denormals():
    """Deep networks with random weights produce denormals, which are very slow on a CPU."""
    torch.set_flush_denormal(True)
    yield
    torch.set_flush_denormal(False)


def shrink_config(cfg):
    for node in iterate_dicts(cfg.model):
        node.update(BACKBONE_OVERRIDES.get(node.get("type"), {}))
        node.pop("init_cfg", None)
    if cfg.default_scope == "mmseg":
        cfg.model.data_preprocessor.size = (64, 64)
    for node in iterate_dicts([cfg.train_dataloader, cfg.test_dataloader]):
        node.update({k: v for k, v in dict(crop_size=(64, 64), area=64**2).items() if k in node})


def build_datasets(dataloader):
    """Build each dataset of `dataloader`, without reading its annotations."""
    nodes = [node for node in iterate_dicts(dataloader) if "pipeline" in node]
    return [DATASETS.build(dict(node, lazy_init=True)) for node in nodes]


def create_batch(dataset):
    """Run the pipeline of `dataset`, after its loading steps, on a random sample."""
    rng, record = np.random.default_rng(0), dataset.metainfo
    record.update(img_shape=(HEIGHT, WIDTH), ori_shape=(HEIGHT, WIDTH), sample_idx=0)
    record["img"] = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    if "classes" in record:
        labels = rng.integers(0, len(record["classes"]), (HEIGHT, WIDTH), np.uint8)
        maps = dict(gt_seg_map=labels, gt_person_ids=labels.clip(max=1))
        record.update(maps, seg_fields=list(maps))
    else:
        record["keypoints"] = rng.uniform(5, 50, (1, record["num_keypoints"], 2))
        record["keypoints_visible"] = np.ones((1, record["num_keypoints"]), np.float32)
        record.update(bbox=np.array([[0.0, 0, WIDTH, HEIGHT]]), bbox_score=np.ones(1))
    steps = [s for s in dataset.pipeline.transforms if not type(s).__name__.startswith("Load")]
    return pseudo_collate([Compose(steps)(record)])


def build_evaluator(config, data_root):
    for node in iterate_dicts(config):
        if "ann_file" in node:
            assert node["ann_file"].startswith(str(data_root))
            path = data_root / node["ann_file"]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(dict(images=[], annotations=[], categories=[])))
    return Evaluator(config)


@pytest.mark.slow
@each_config
def test_config_builds_trains_every_parameter_and_predicts(path, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(Visualizer, "_instance_dict", {})  # the current visualizer is global
    cfg = load_config(path, dict(data_root=tmp_path))
    shrink_config(cfg)
    with DefaultScope.overwrite_default_scope(cfg.default_scope):
        train_datasets, val_datasets, (test_dataset,) = (
            build_datasets(cfg[f"{split}_dataloader"]) for split in ("train", "val", "test")
        )
        for split in ("val", "test"):
            assert build_evaluator(cfg[f"{split}_evaluator"], tmp_path).metrics
        VISUALIZERS.build(dict(cfg.visualizer, name=path.stem, save_dir=str(tmp_path)))
        for hook in filter(None, [*cfg.default_hooks.values(), *cfg.get("custom_hooks", [])]):
            HOOKS.build({key: value for key, value in hook.items() if key != "priority"})
        model = revert_sync_batchnorm(MODELS.build(cfg.model)).to(get_device())
        optim_wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
        for scheduler in cfg.param_scheduler:
            arguments = dict(optimizer=optim_wrapper, end=cfg.train_cfg.max_iters)
            PARAM_SCHEDULERS.build(scheduler, default_args=arguments)
        train_batch, test_batch = create_batch(train_datasets[0]), create_batch(test_dataset)
    assert {dataset.data_root for dataset in (*val_datasets, test_dataset)} == {str(tmp_path)}
    if cfg.model.get("head", {}).get("type") == "HCRNHead":  # which accepts any input size
        for batch in (train_batch, test_batch):
            batch["inputs"] = [image[:, ::4, ::4] for image in batch["inputs"]]

    with torch.autocast("cuda", torch.bfloat16, enabled=get_device() == "cuda"):
        # Batch normalization after global pooling needs more than the one image in training mode.
        losses = model.eval()(**model.data_preprocessor(train_batch, True), mode="loss")
    model.parse_losses(losses)[0].backward()
    optimized = {p for group in optim_wrapper.param_groups for p in group["params"]}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            assert parameter in optimized and parameter.grad is not None, name
            assert parameter.grad.isfinite().all(), name

    with torch.no_grad():
        (sample,) = model.test_step(test_batch)
    if cfg.default_scope == "mmseg":
        prediction = sample.seg_logits.data.cpu().numpy()
        assert prediction.shape == (len(train_datasets[0].metainfo["classes"]), HEIGHT, WIDTH)
    else:
        prediction = sample.pred_instances.keypoints
        assert prediction.shape == (1, train_datasets[0].metainfo["num_keypoints"], 2)
    assert np.isfinite(prediction).all()


@each_config
def test_config_derives_radius_and_base_batch_size(path):
    cfg = load_config(path)
    head = cfg.model.get("head", {})
    if "hierarchy" in head:
        assert head.radius == head.decoder.heatmap_size[1] // 4 + 1
    match = re.search(r"_(\d+)xb\d+", path.stem)
    rank_count = int(match[1]) if match else 1
    assert cfg.auto_scale_lr.base_batch_size == rank_count * cfg.train_dataloader.batch_size


def test_model_index_names_existing_files():
    imports = yaml.safe_load((ROOT / "model-index.yml").read_text())["Import"]
    models = [m for name in imports for m in yaml.safe_load((ROOT / name).read_text())["Models"]]
    paths = [model[key] for model in models for key in ("Config", "Weights")]
    assert paths and [path for path in paths if not (ROOT / path).is_file()] == []
