# The complete attentive decoder; the other parsers here change only its head.
_base_ = [
    "../_base_/models/attentive.py",
    "../_base_/datasets/pascal_person_part.py",
    "../_base_/schedules/adamw.py",
    "../_base_/default_runtime.py",
]

model = dict(backbone=dict(type="TimmBackbone", model_name="resnet50.tv_in1k"))
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadPartMask"),
    dict(
        type="RandomAffineCrop",
        crop_size=(336, 336),
        area=500 * 375,
        any_angle_prob=0,
        seg_pad_val=255,
    ),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="ResizeToArea", area=500 * 375),
    dict(type="LoadPartMask"),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(batch_size=16, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_iters=1000, val_interval=1000)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
auto_scale_lr = dict(enable=False, base_batch_size=16)
