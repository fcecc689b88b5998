# Trains the attentive head on a CPU: a frozen encoder, cached features and a short schedule.
_base_ = [
    "../_base_/models/attentive.py",
    "../_base_/datasets/pascal_person_part.py",
    "../_base_/schedules/adamw.py",
    "../_base_/default_runtime.py",
]

model = dict(
    data_preprocessor=dict(size=(280, 280)),
    backbone=dict(
        type="DetailStem",
        encoder=dict(
            type="FrozenEncoder",
            encoder=dict(type="TimmViT", model_name="vit_small_patch14_dinov2.lvd142m"),
            cache_dir="work_dirs/feature_cache",
        ),
    ),
)
train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadPartMask"),
    dict(
        type="FixedViews",
        num_views=1,  # use more views with a longer schedule
        transforms=[
            dict(type="RandomResize", scale=(392, 392), ratio_range=(0.9, 1.2), keep_ratio=True),
            dict(type="RandomCrop", crop_size=(280, 280), cat_max_ratio=0.8),
            dict(type="RandomPartFlip", prob=0.5),
        ],
    ),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="ResizeToArea", area=420 * 315),
    dict(type="LoadPartMask"),
    dict(type="PackSegInputs"),
]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
train_cfg = dict(max_iters=430)
auto_scale_lr = dict(enable=False, base_batch_size=4)
