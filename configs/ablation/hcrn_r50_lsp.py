# HCRN on ResNet-50.
_base_ = [
    "../_base_/models/hcrn.py",
    "../_base_/datasets/lsp.py",
    "../_base_/schedules/adamw.py",
    "../_base_/pose_runtime.py",
]

codec = dict(_base_.codec, input_size=(192, 256))
model = dict(
    backbone=dict(type="TimmBackbone", model_name="resnet50.tv_in1k", out_indices=[-1]),
    head=dict(
        deconv_out_channels=(256, 192),
        deconv_kernel_sizes=(4, 4),
        radius=codec["heatmap_size"][1] // 4 + 1,
        decoder=codec,
    ),
    train_cfg=dict(compute_acc=False),
)
affine = dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True)
train_pipeline = [
    dict(type="LoadImage"),
    dict(type="RandomFlip", direction="horizontal"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    dict(type="RandomBBoxTransform", scale_factor=(0.75, 1.25), rotate_factor=40),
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
train_dataloader = dict(batch_size=32, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_iters=1000, val_interval=1000)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3))))
auto_scale_lr = dict(enable=False, base_batch_size=32)
