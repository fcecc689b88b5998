# Trains a tiny HCRN on generated figures: no download, and about a minute on two cores.
_base_ = ["_base_/models/hcrn.py", "_base_/schedules/adamw.py", "_base_/pose_runtime.py"]

data_root = "work_dirs/figures"

codec = dict(
    type="UDPHeatmap", input_size=(96, 96), heatmap_size=(24, 24), sigma=1, blur_kernel_size=5
)
model = dict(
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=16,
        base_channels=16,
        num_stages=3,
        strides=(1, 2, 2),
        dilations=(1, 1, 1),
        out_indices=(2,),
    ),
    head=dict(
        deconv_out_channels=(48, 32),
        deconv_kernel_sizes=(4, 4),
        conv_out_channels=None,
        decoder=codec,
        radius=codec["heatmap_size"][1] // 4 + 1,
    ),
)
affine = dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True)
train_pipeline = [
    dict(type="LoadImage"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    dict(type="RandomFlip", direction="horizontal"),
    affine,
    dict(type="GenerateTarget", encoder=codec),
    dict(type="PackPoseInputs"),
]
test_pipeline = [
    dict(type="LoadImage"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    affine,
    dict(type="PackPoseInputs"),
]
dataset = dict(type="FigurePoseDataset", data_root=data_root)
train_dataloader = dict(
    batch_size=8,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(dataset, split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=4,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(dataset, split="tune", test_mode=True, pipeline=test_pipeline),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="val"))
val_evaluator = test_evaluator = dict(type="TorsoPCK")

train_cfg = dict(max_iters=800, val_interval=800)
optim_wrapper = dict(optimizer=dict(lr=8e-3), paramwise_cfg=dict(_delete_=True))
auto_scale_lr = dict(enable=False, base_batch_size=8)
