# The pretrained `pose`, which is the pose model of `small`, `base` and `large`.
_base_ = [
    "../_base_/models/hcrn.py",
    "../_base_/datasets/part_poses.py",
    "../_base_/schedules/adamw.py",
    "../_base_/pose_runtime.py",
]

codec = dict(_base_.codec, input_size=(168, 224))
repeats = dict(pascal=4, voc=3, lsp=4, lspet=1)
model = dict(
    backbone=dict(
        type="TimmViT",
        model_name="vit_small_patch14_dinov2.lvd142m",
        out_indices=[11],
        lora_blocks=12,
    ),
    head=dict(
        type="HCRNPartHead",
        decoder=codec,
        radius=codec["heatmap_size"][1] // 4 + 1,
        predict_ownership=True,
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
    for name, times in repeats.items()
]
train_dataloader = dict(batch_size=64, dataset=dict(type="ConcatDataset", datasets=datasets))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_iters=3300)
optim_wrapper = dict(
    optimizer=dict(lr=2e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5)))
)
auto_scale_lr = dict(enable=False, base_batch_size=64)
