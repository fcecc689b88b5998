# The pose model of version 0.1.0, for loading its weights.
_base_ = "hcrn_dinov2-s-lora_1xb12-4k_lsp-224x168.py"

codec = dict(
    _base_.codec, input_size=(224, 280), heatmap_size=(32, 40), sigma=5 / 3, blur_kernel_size=9
)
model = dict(
    backbone=dict(skip_blank=True),
    head=dict(type="HCRNPartHead", decoder=codec, radius=codec["heatmap_size"][1] // 4 + 1),
)
affine = dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True)
train_pipeline = [
    dict(type="LoadImage"),
    dict(type="RandomFlip", direction="horizontal"),
    dict(type="RandomWindow"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    affine,
    dict(type="GenerateTarget", encoder=codec),
    dict(type="SuperviseAbsentJoints"),
    dict(type="GeneratePartTarget", size=(64, 80)),
    dict(type="PackPoseInputs"),
]
test_pipeline = [
    dict(type="LoadImage"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    affine,
    dict(type="PackPoseInputs"),
]
train_dataloader = dict(batch_size=6, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
