# Reports keypoint AP with ground-truth boxes. Published results use a detector's boxes, which score
# lower. To compare with them, set `test_dataloader.dataset.bbox_file` to
# data/coco/person_detection_results/COCO_val2017_detections_AP_H_56_person.json.
_base_ = "topdown.py"

data_root = "data/coco"
dataset = dict(type="CocoDataset", data_root=data_root)
train_dataloader = dict(
    dataset=dict(
        dataset,
        ann_file="annotations/person_keypoints_train2017.json",
        data_prefix=dict(img="train2017/"),
    )
)
val_dataloader = dict(
    dataset=dict(
        dataset,
        ann_file="annotations/person_keypoints_val2017.json",
        data_prefix=dict(img="val2017/"),
    )
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(
    type="CocoMetric", ann_file=f"{data_root}/annotations/person_keypoints_val2017.json"
)
