# Trains a tiny network on generated figures: no download, and about a minute on two cores.
_base_ = ["_base_/models/attentive.py", "_base_/schedules/adamw.py", "_base_/default_runtime.py"]

data_root = "work_dirs/figures"

model = dict(
    data_preprocessor=dict(size=(96, 96)),
    backbone=dict(type="ResNetV1c", depth=18, stem_channels=16, base_channels=16),
    decode_head=dict(channels=(24, 32, 48, 48), num_convs=1),
)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadPartMask"),
    dict(type="RandomPartFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadPartMask"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="RandomFlip", prob=prob, direction="horizontal") for prob in (0.0, 1.0)],
            [dict(type="LoadPartMask")],
            [dict(type="PackSegInputs")],
        ],
    ),
]
tta_model = dict(type="PartTTAModel")
dataset = dict(type="FigureDataset", data_root=data_root, pipeline=test_pipeline)
train_dataloader = dict(
    batch_size=8,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(dataset, split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=4,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(dataset, split="tune"),
)
test_dataloader = dict(val_dataloader, dataset=dict(dataset, split="val"))
val_evaluator = test_evaluator = dict(type="IoUMetric")

train_cfg = dict(max_iters=400, val_interval=400)
optim_wrapper = dict(optimizer=dict(lr=6e-3), paramwise_cfg=dict(_delete_=True))
custom_hooks = [dict(type="GraphRefinementHook", use_pose=False)]
auto_scale_lr = dict(enable=False, base_batch_size=8)
