# Reports keypoint AP with ground-truth boxes. Published results use a detector's boxes, which score
# lower. To compare with them, set `test_dataloader.dataset.bbox_file` to
# data/crowdpose/annotations/det_for_crowd_test_0.1_0.5.json.
_base_ = "topdown.py"

data_root = "data/crowdpose"
dataset = dict(type="CrowdPoseDataset", data_root=data_root)
train_dataloader = dict(
    dataset=dict(
        dataset,
        ann_file="annotations/mmpose_crowdpose_trainval.json",
        data_prefix=dict(img="images/"),
    )
)
val_dataloader = dict(
    dataset=dict(
        dataset, ann_file="annotations/mmpose_crowdpose_test.json", data_prefix=dict(img="images/")
    )
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(
    type="BoxAreaCocoMetric",
    ann_file=f"{data_root}/annotations/mmpose_crowdpose_test.json",
    prefix="crowdpose",
)
