# The pretrained `small` parser.
_base_ = [
    "../_base_/models/attentive.py",
    "../_base_/datasets/body_parts.py",
    "../_base_/schedules/adamw.py",
    "../_base_/default_runtime.py",
]

crop_size = (392, 392)
test_area = 560 * 420
repeats = dict(pascal=12, no_people=6, ccp=5, voc=8, lspet=1)

model = dict(
    data_preprocessor=dict(size=crop_size),
    backbone=dict(
        type="DetailStem",
        encoder=dict(
            type="TimmViT",
            model_name="vit_small_patch14_dinov2.lvd142m",
            lora_blocks=12,
            lora_rank=48,
        ),
    ),
    decode_head=dict(num_classes=8),
    auxiliary_head=dict(type="PersonDetectionHead"),
)
train_pipeline = [
    *_base_.loading,
    dict(type="RandomAffineCrop", crop_size=crop_size, area=504 * 378, ratio_range=(0.65, 1.6)),
    *_base_.packing,
]
test_pipeline = [_base_.load_image, dict(type="ResizeToArea", area=test_area), *_base_.test_packing]
tta_scales = [dict(type="ResizeToArea", area=round(test_area * ratio)) for ratio in (0.65, 1, 1.5)]
tta_pipeline = [
    _base_.load_image,
    dict(type="TestTimeAug", transforms=[tta_scales, *_base_.tta_packing]),
]
datasets = [
    dict(
        type="RepeatDataset",
        times=times,
        dataset=dict(_base_.sources[name], pipeline=train_pipeline),
    )
    for name, times in repeats.items()
]
train_dataloader = dict(batch_size=24, dataset=dict(type="ConcatDataset", datasets=datasets))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_iters=2300)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone.encoder": dict(lr_mult=0.4)}))
auto_scale_lr = dict(enable=False, base_batch_size=24)
