import json

import numpy as np
import person_metrics_reference as reference
import pytest
import torch
from crowds import make_crowd
from mmengine.registry import DefaultScope
from mmseg.registry import METRICS
from PIL import Image
from pycocotools import mask as mask_utils

from mmbodyparse.errors import InputError
from mmbodyparse.seg.evaluation import person_metrics  # noqa: F401
from mmbodyparse.structures.classes import BODY_PARTS
from mmbodyparse.structures.skeletons import COCO_JOINTS, LSP_JOINTS

SIZE = (100, 180)


@pytest.fixture(autouse=True)
def _use_mmseg_scope():
    with DefaultScope.overwrite_default_scope("mmseg"):
        yield


def make_scenes(seed, count=6):
    """Return pairs of a true crowd and a displaced prediction, with misses and false positives."""
    rng, scenes = np.random.default_rng(seed), []
    for index in range(count):
        offsets = rng.uniform((-10, 0), (90, 4), (4, 2))
        truth = make_crowd(offsets[: index % 4], size=SIZE)
        offsets = (offsets + rng.normal(0, 1.2, (4, 2)))[: rng.integers(1, 5)]
        prediction = make_crowd(offsets, size=SIZE)
        prediction.scores = rng.uniform(size=len(offsets))
        prediction.poses[..., :2] += rng.normal(0, 2, (len(offsets), 14, 2))
        truth.poses[:, rng.integers(14, size=3)] = 0
        scenes.append((truth, prediction))
    return scenes


def make_sample(index, truth, prediction):
    return dict(
        img_path=f"/data/images/{index}.jpg",
        instance_map_path=f"Validation/Human_ids/{index}.png",
        gt_sem_seg=dict(data=torch.from_numpy(truth.labels[None])),
        pred_sem_seg=dict(data=torch.from_numpy(prediction.labels[None])),
        pred_people={name: getattr(prediction, name) for name in ("person_ids", "poses", "scores")},
    )


def evaluate_scenes(scenes, **config):
    metric = METRICS.build(config)
    metric.dataset_meta = dict(classes=BODY_PARTS)
    metric.process(None, [make_sample(index, *scene) for index, scene in enumerate(scenes)])
    return metric.evaluate(len(scenes))


def make_annotations(scenes):
    annotations = []
    for image_id, (truth, _) in enumerate(scenes):
        for index, (pose, (x0, y0, x1, y1)) in enumerate(
            zip(truth.poses, truth.boxes, strict=True)
        ):
            mask = np.asfortranarray(truth.person_ids == index + 1)
            joints = dict(zip(LSP_JOINTS, pose.tolist(), strict=True))
            annotations.append(
                dict(
                    image_id=image_id,
                    category_id=5,
                    bbox=[x0, y0, x1 - x0, y1 - y0],
                    area=int(mask.sum()),
                    # The face joints are labeled and far away; they must not count.
                    keypoints=[v for name in COCO_JOINTS for v in joints.get(name, [1, 1, 2])],
                    segmentation=dict(size=SIZE, counts=mask_utils.encode(mask)["counts"].decode()),
                )
            )
    images = [dict(id=i, file_name=f"{i}.jpg", height=100, width=180) for i in range(len(scenes))]
    categories = [dict(id=5, name="person", keypoints=COCO_JOINTS)]
    return dict(images=images, annotations=annotations, categories=categories)


def evaluate_coco(scenes, document, directory):
    path = directory / "people.json"
    path.write_text(json.dumps(document), encoding="utf-8-sig")
    return evaluate_scenes(scenes, type="PersonCocoMetric", ann_file=str(path))


@pytest.mark.parametrize("seed", range(2))
def test_coco_metrics_match_reference(seed, tmp_path):
    scenes, masks, poses = make_scenes(seed), [], []
    for truth, prediction in scenes:
        true_masks = [truth.person_ids == i + 1 for i in range(len(truth.poses))]
        scores = prediction.scores
        masks.append(
            ([(s, prediction.person_ids == i + 1) for i, s in enumerate(scores)], true_masks)
        )
        truths = [(pose, mask.sum()) for pose, mask in zip(truth.poses, true_masks, strict=True)]
        poses.append((list(zip(scores, prediction.poses, strict=True)), truths))
    metrics = evaluate_coco(scenes, make_annotations(scenes), tmp_path)
    for name, images, similarity in (
        ("mask", masks, reference.compute_iou),
        ("keypoint", poses, reference.compute_limb_oks),
    ):
        thresholds = np.linspace(0.5, 0.95, 10)
        aps = [100 * reference.compute_coco_ap(images, similarity, t) for t in thresholds]
        assert 5 < np.mean(aps) < 95
        actual = [metrics[f"people/{name}_{key}"] for key in ("AP", "AP50", "AP75")]
        assert actual == pytest.approx([np.mean(aps), aps[0], aps[5]], abs=0.01)


@pytest.mark.parametrize("is_predicted", [False, True])
@pytest.mark.parametrize("iscrowd", [0, 1])
def test_crowds_and_people_without_outline_are_ignored(iscrowd, is_predicted, tmp_path):
    truth = make_crowd([(0, 0), (80, 0)], size=SIZE)
    prediction = make_crowd([(0, 0), (80, 0)][: 1 + is_predicted], size=SIZE)
    prediction.scores = np.array([0.5, 0.9][: 1 + is_predicted])
    document = make_annotations([(truth, prediction)])
    document["annotations"][1] |= dict(iscrowd=iscrowd, segmentation=[])
    metrics = evaluate_coco([(truth, prediction)], document, tmp_path)
    assert metrics["people/mask_AP"] == 100
    assert metrics["people/keypoint_AP"] == (100 if iscrowd or is_predicted else 50.5)


def test_no_predictions_score_zero(tmp_path):
    prediction = make_crowd([], size=SIZE)
    prediction.scores = np.zeros(0)
    scenes = [(make_crowd([(0, 0)], size=SIZE), prediction)]
    assert set(evaluate_coco(scenes, make_annotations(scenes), tmp_path).values()) == {0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(images=[dict(id=0, file_name="other/0.jpg")]), "0 images that match"),
        (dict(images=[dict(id=0, file_name="0.jpg", height=5, width=6)]), r"\(5, 6\)"),
        (dict(categories=[dict(id=5, name="dog", keypoints=COCO_JOINTS)]), "no category 'person'"),
    ],
)
def test_mismatched_annotation_file_is_named(change, message, tmp_path):
    scenes = make_scenes(0, count=1)
    with pytest.raises(InputError, match=rf"people\.json.*{message}"):
        evaluate_coco(scenes, make_annotations(scenes) | change, tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_instance_parsing_metrics_match_reference(seed, tmp_path):
    scenes, directory = make_scenes(seed), tmp_path / "Validation/Human_ids"
    directory.mkdir(parents=True)
    for index, (truth, _) in enumerate(scenes):
        truth.labels[40:44] = 255
        Image.fromarray(truth.person_ids * 7).save(directory / f"{index}.png")
    metrics = evaluate_scenes(scenes, type="InstanceParsingMetric")
    arrays = [(p.labels, p.person_ids, p.scores, t.labels, t.person_ids) for t, p in scenes]
    aps = [reference.compute_instance_parsing_ap(arrays, 8, t / 10) for t in range(1, 10)]
    for name, values in zip(("APp", "APr"), 100 * np.transpose(aps), strict=True):
        assert 5 < values.mean() < 95
        assert metrics[f"people/{name}50"] == pytest.approx(values[4], abs=0.01)
        assert metrics[f"people/{name}_vol"] == pytest.approx(values.mean(), abs=0.01)


def test_missing_hook_and_missing_person_ids_are_named():
    with pytest.raises(InputError, match=r"InstanceParsingMetric needs.*GraphRefinementHook"):
        METRICS.build(dict(type="InstanceParsingMetric")).process(None, [{}])
    with pytest.raises(InputError, match=r"Human_ids.0\.png"):
        evaluate_scenes(make_scenes(0, count=1), type="InstanceParsingMetric")
