# Reports keypoint AP with ground-truth boxes, as MMPose's AI Challenger results do.
_base_ = "topdown.py"

data_root = "data/aic"
dataset = dict(type="AicDataset", data_root=data_root)
train_dataloader = dict(
    dataset=dict(dataset, ann_file="annotations/aic_train.json", data_prefix=dict(img="train/"))
)
val_dataloader = dict(
    dataset=dict(dataset, ann_file="annotations/aic_val.json", data_prefix=dict(img="val/"))
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(
    type="BoxAreaCocoMetric", ann_file=f"{data_root}/annotations/aic_val.json", prefix="aic"
)
