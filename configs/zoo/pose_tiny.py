# The pretrained `pose_tiny`, which is the pose model of `tiny`.
_base_ = [
    "../_base_/models/hcrn.py",
    "../_base_/datasets/part_poses.py",
    "../_base_/schedules/adamw.py",
    "../_base_/pose_runtime.py",
]

codec = dict(_base_.codec, input_size=(192, 256))
model = dict(
    backbone=dict(
        type="TimmBackbone",
        model_name="mobilenetv3_large_100.ra_in1k",
        out_indices=[-1],
    ),
    head=dict(
        type="HCRNPartHead",
        decoder=codec,
        radius=codec["heatmap_size"][1] // 4 + 1,
        predict_ownership=True,
        deconv_out_channels=(96, 64),
        deconv_kernel_sizes=(4, 4),
        conv_out_channels=(64,),
        part_channels=(48, 48, 24),
    ),
    train_cfg=dict(compute_acc=False),
)
affine = dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True)
train_pipeline = [
    *_base_.augmentation,
    affine,
    dict(type="RandomToneCurve"),
    dict(type="GenerateTarget", encoder=codec),
    dict(type="SuperviseAbsentJoints"),
    dict(type="GeneratePartTarget", size=(48, 64)),
    dict(type="PackPoseInputs"),
]
test_pipeline = [*_base_.test_loading, affine, dict(type="PackPoseInputs")]
datasets = [
    dict(
        type="RepeatDataset",
        times=times,
        dataset=dict(_base_.sources[name], pipeline=train_pipeline),
    )
    for name, times in _base_.repeats.items()
]
train_dataloader = dict(batch_size=64, dataset=dict(type="ConcatDataset", datasets=datasets))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_iters=2500)
optim_wrapper = dict(
    optimizer=dict(lr=4e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5)))
)
auto_scale_lr = dict(enable=False, base_batch_size=64)
