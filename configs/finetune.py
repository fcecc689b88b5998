# Fine-tunes the pretrained `small` parser on your own classes; see docs/own_data.md.
_base_ = "attentive/attentive_dinov2-s-lora_1xb4-4k_pascal-336x336.py"

data_root = "data/my_data"
# The names in id order, or the path of a text file with one name per line.
classes = ["background", "head", "torso", "left_arm", "right_arm", "legs"]

dataset = dict(type="BodyPartDataset", data_root=data_root, metainfo=dict(classes=classes))
crop_size = _base_.model.data_preprocessor.size
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadPartMask"),
    dict(type="RandomAffineCrop", crop_size=crop_size, area=504 * 378, any_angle_prob=0),
    dict(type="RandomPartFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(
    batch_size=4, dataset=dict(dataset, _delete_=True, split="train", pipeline=train_pipeline)
)
# The first split that exists is used. SplitOverlapHook reports it if both are `val`.
val_dataloader = dict(dataset=dict(dataset, split=["tune", "val"]))
test_dataloader = dict(dataset=dict(dataset, split=["test", "val"]))
val_evaluator = dict(_delete_=True, type="IoUMetric")
test_evaluator = dict(_delete_=True, type="IoUMetric")
default_hooks = dict(split_overlap=dict(type="SplitOverlapHook"))

model = dict(
    backbone=dict(encoder=dict(lora_blocks=12, lora_rank=48)),  # as in configs/zoo/small.py
    decode_head=dict(num_classes=len(classes)),
    auxiliary_head=None,
)
load_from = "mmbodyparse://small"
train_cfg = dict(max_iters=1000, val_interval=500)
auto_scale_lr = dict(enable=False, base_batch_size=4)
