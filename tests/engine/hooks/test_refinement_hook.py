import json
import threading
import uuid
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from crowds import make_crowd
from mmengine.config import Config
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample
from PIL import Image
from running import read_metrics, run_cli

from mmbodyparse.config import load_config
from mmbodyparse.engine import GraphRefinementHook, evaluator
from mmbodyparse.errors import InputError
from mmbodyparse.graph import Settings, refine
from mmbodyparse.inference.interfaces import PoseOutputs
from mmbodyparse.structures.classes import PASCAL, make_palette
from mmbodyparse.structures.skeletons import LSP_JOINTS


class CrowdDataset(list):
    """Three images of two figures, with blurred predictions and a COCO annotation file."""

    def __init__(self, directory, classes=PASCAL):
        self.metainfo, self.ann_file = dict(classes=classes), directory / "people.json"
        images, annotations = [], []
        for index in range(3):
            crowd = make_crowd([(index, 0), (90, index)], size=(100, 190))
            crowd.image = np.array(make_palette(7), np.uint8)[crowd.labels]
            crowd.path = str(directory / f"{index}.png")
            Image.fromarray(crowd.image).save(crowd.path)
            one_hot = torch.eye(7)[:, torch.from_numpy(crowd.labels).long()]
            crowd.logits = 3 * torch.nn.functional.avg_pool2d(one_hot, 7, 1, 3)
            self.append(crowd)
            images.append(dict(id=index, file_name=f"{index}.png", height=100, width=190))
            for pose, (x0, y0, x1, y1) in zip(crowd.poses, crowd.boxes, strict=True):
                annotations.append(
                    dict(
                        image_id=index,
                        category_id=1,
                        keypoints=(pose * (1, 1, 2)).ravel().tolist(),
                        bbox=[x0, y0, x1 - x0, y1 - y0],
                        area=1500,
                    )
                )
        categories = [dict(id=1, name="person", keypoints=LSP_JOINTS)]
        document = dict(images=images, annotations=annotations, categories=categories)
        self.ann_file.write_text(json.dumps(document))

    def get_data_info(self, index):
        return dict(img_path=self[index].path)


class StoredLogitsModel(BaseModel):
    def __init__(self, outputs_scores=False, with_candidates=False):
        super().__init__()
        self.decode_head = SimpleNamespace(outputs_scores=outputs_scores)
        self.with_candidates, self.started_batches = with_candidates, threading.Semaphore(0)

    def forward(self): ...

    def test_step(self, crowds):
        self.started_batches.release()
        samples = []
        for crowd in crowds:
            outputs = (
                5 * crowd.logits.softmax(0) if self.decode_head.outputs_scores else crowd.logits
            )
            sample = SegDataSample(metainfo=dict(img_path=crowd.path))
            sample.seg_logits = PixelData(data=outputs.clone())
            sample.pred_sem_seg = PixelData(data=outputs.argmax(0, keepdim=True))
            sample.gt_sem_seg = PixelData(data=torch.from_numpy(crowd.labels[None]).long())
            if self.with_candidates:
                sample.person_candidates = torch.tensor([[0.5, 0.2, 0.9, 0.7, 0.9]])
            samples.append(sample)
        return samples


class RecordingMetric(BaseMetric):
    default_prefix = "recorded"

    def process(self, data_batch, data_samples):
        self.results += [sample["pred_sem_seg"]["data"][0].numpy() for sample in data_samples]

    def compute_metrics(self, results):
        self.labels = results
        return {}


class RecordingHook(Hook):
    def __init__(self):
        self.labels = []

    def after_test_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.labels += [sample.pred_sem_seg.data[0].numpy().copy() for sample in outputs]


def build_runner(dataset, hooks, model=None, metrics=(), **options):
    """Return a runner whose first metric is a `RecordingMetric`."""
    return Runner(
        model=model or StoredLogitsModel(),
        work_dir="run",
        experiment_name=str(uuid.uuid4()),  # the default is shared by the runners of one second
        test_dataloader=torch.utils.data.DataLoader(dataset, collate_fn=list),
        test_evaluator=[dict(type=RecordingMetric), *metrics],
        test_cfg={},
        custom_hooks=hooks,
        default_scope="mmseg",
        **options,
    )


def assert_refined(labels, dataset, use_pose=True, **settings):
    assert len(labels) == len(dataset)
    for actual, crowd in zip(labels, dataset, strict=True):
        poses, probabilities = crowd.poses if use_pose else None, crowd.logits.softmax(0).numpy()
        expected = refine(crowd.image, probabilities, poses, settings=Settings(**settings)).argmax(
            0
        )
        assert (actual != expected).sum() <= 2 < 20 < (expected != probabilities.argmax(0)).sum()


@pytest.fixture
def dataset(tmp_path):
    return CrowdDataset(tmp_path)


@pytest.mark.parametrize("outputs_scores", [False, True])
def test_metrics_get_refined_predictions_and_people(dataset, outputs_scores, capsys):
    metrics = [
        dict(type="IoUMetric", output_dir="masks"),
        dict(type="PersonCocoMetric", ann_file=dataset.ann_file),
    ]
    hook = GraphRefinementHook(pose_file=dataset.ann_file)
    runner = build_runner(dataset, [hook], StoredLogitsModel(outputs_scores), metrics)
    scores = runner.test()
    assert_refined(runner.test_evaluator.metrics[0].labels, dataset)
    assert_refined([np.array(Image.open(f"masks/{i}.png")) for i in range(3)], dataset)
    unrefined = build_runner(dataset, [], metrics=[dict(type="IoUMetric")]).test()
    assert scores["mIoU"] > scores["unrefined/mIoU"] == unrefined["mIoU"]
    assert scores["people/keypoint_AP"] == 100
    assert "unrefined/people/keypoint_AP" not in scores
    assert "lower_leg: lower_leg; no bone: background" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:The draw is False")
def test_graph_runs_while_the_next_batch_is_predicted(dataset, monkeypatch):
    model, refine_probabilities = StoredLogitsModel(), evaluator.refine_probabilities

    def refine_after_second_batch_starts(image, *arguments):
        if np.array_equal(image, dataset[0].image):
            assert all(model.started_batches.acquire(timeout=30) for _ in range(2))
        return refine_probabilities(image, *arguments)

    monkeypatch.setattr(evaluator, "refine_probabilities", refine_after_second_batch_starts)
    visualization = dict(visualization=dict(type="SegVisualizationHook"))
    hooks = [GraphRefinementHook(use_pose=False, lambda_x=0.1)]
    runner = build_runner(
        dataset,
        hooks,
        model,
        default_hooks=visualization,
        visualizer=dict(type="SegLocalVisualizer"),
    )
    runner.test()
    assert_refined(runner.test_evaluator.metrics[0].labels, dataset, False, lambda_x=0.1)


def test_other_hooks_read_refined_predictions(dataset):
    recorder = RecordingHook()
    build_runner(dataset, [recorder, GraphRefinementHook(pose_file=dataset.ann_file)]).test()
    assert_refined(recorder.labels, dataset)


def test_arguments_override_the_settings_of_the_checkpoint(dataset):
    meta = dict(graph_settings=dict(lambda_x=0.05, pi=0))
    torch.save(dict(state_dict={}, meta=meta), "model.pth")
    hooks = [GraphRefinementHook(use_pose=False, pi=1)]
    runner = build_runner(dataset, hooks, load_from="model.pth")
    runner.test()
    assert_refined(runner.test_evaluator.metrics[0].labels, dataset, False, lambda_x=0.05, pi=1)


def test_pose_model_gets_the_boxes_of_the_detection_head(dataset, monkeypatch):
    monkeypatch.setattr("mmbodyparse.inference.detection._MAX_EXTENSION", 0)
    crop_shapes = []

    def predict_poses(crops):
        crop_shapes.extend(crop.shape[:2] for crop in crops)
        return PoseOutputs(np.ones((len(crops), 14, 3)), np.zeros((len(crops), 4)))

    predict_poses.joints, predict_poses.device = LSP_JOINTS, "cpu"
    hook = GraphRefinementHook()
    hook._pose_model = predict_poses
    build_runner(dataset, [hook], StoredLogitsModel(with_candidates=True)).test()
    assert crop_shapes == [(50 + 12, 76 + 12)] * 3


def test_unknown_classes_refine_without_poses_or_need_bones(tmp_path):
    dataset = CrowdDataset(tmp_path, classes=tuple("abcdefg"))
    runner = build_runner(dataset, [GraphRefinementHook(lambda_x=0.1)])
    runner.test()
    assert_refined(runner.test_evaluator.metrics[0].labels, dataset, False, lambda_x=0.1)
    with pytest.raises(InputError, match="Set the hook's `bones`"):
        build_runner(dataset, [GraphRefinementHook(pose_file=dataset.ann_file)]).test()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(pose_file="a.json", use_pose=False), "pose_file='a.json', use_pose=False"),
        (dict(pose_config="a.py"), r"a\.py"),
    ],
)
def test_invalid_pose_source_is_named(dataset, arguments, message):
    with pytest.raises(InputError, match=message):
        build_runner(dataset, [GraphRefinementHook(**arguments)]).test()


def run_test_command(model, work_dir, *flags):
    paths = model.config, model.checkpoint
    assert not run_cli("test", *paths, *model.shared, "--work-dir", work_dir, *flags)
    return read_metrics(work_dir)


def test_pose_model_improves_the_result(tiny_parser, tiny_pose):
    options = dict(
        use_pose=True, pose_config=tiny_pose.config, pose_checkpoint=tiny_pose.checkpoint
    )
    flags = [f"custom_hooks.0.{name}={value}" for name, value in options.items()]
    with_poses = run_test_command(tiny_parser, "with", "--cfg-options", *flags)
    without_poses = run_test_command(tiny_parser, "without")
    assert with_poses["unrefined/mIoU"] == without_poses["unrefined/mIoU"]
    assert with_poses["unrefined/mIoU"] < with_poses["mIoU"] != without_poses["mIoU"]


def test_stock_tta_passes_its_mean_to_the_graph(tiny_parser):
    cfg = load_config(tiny_parser.config, dict(data_root=tiny_parser.root, work_dir="stock"))
    cfg.model = dict(type="SegTTAModel", module=cfg.model)
    cfg.test_dataloader.dataset.pipeline = cfg.tta_pipeline
    cfg.load_from = str(tiny_parser.checkpoint)
    expected = run_test_command(tiny_parser, "tta", "--tta")["mIoU"]
    assert Runner.from_cfg(cfg).test()["mIoU"] == expected
    assert expected != run_test_command(tiny_parser, "single")["mIoU"]


def test_one_line_adds_the_hook_to_a_stock_segmentor(untrained_parser, tmp_path):
    cfg = Config.fromfile(untrained_parser.config)
    cfg.model.type = "EncoderDecoder"
    cfg.model.decode_head = dict(
        type="FCNHead", in_channels=16, in_index=0, channels=8, num_classes=7
    )
    cfg.train_cfg.max_iters, cfg.param_scheduler = 30, None
    del cfg.custom_hooks[:]
    cfg.dump("stock.py")
    line = 'custom_hooks = [dict(type="GraphRefinementHook", use_pose=False)]'
    (tmp_path / "hooked.py").write_text(f'_base_ = ["stock.py"]\n{line}\n')
    shared = untrained_parser.shared
    assert not run_cli("train", "stock.py", *shared, "--work-dir", "trained", "--no-validate")
    stock, hooked = (
        run_test_command(
            SimpleNamespace(config=f"{name}.py", checkpoint="trained/iter_30.pth", shared=shared),
            name,
        )
        for name in ("stock", "hooked")
    )
    assert "unrefined/mIoU" not in stock
    assert stock["mIoU"] == hooked["unrefined/mIoU"] == pytest.approx(hooked["mIoU"], abs=5)
