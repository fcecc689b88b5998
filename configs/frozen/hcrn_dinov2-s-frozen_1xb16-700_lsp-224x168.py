# Trains HCRN on a CPU: a frozen encoder, cached features and a short schedule.
_base_ = [
    "../_base_/models/hcrn.py",
    "../_base_/datasets/lsp.py",
    "../_base_/schedules/adamw.py",
    "../_base_/pose_runtime.py",
]

model = dict(
    backbone=dict(
        type="FrozenEncoder",
        encoder=dict(
            type="TimmViT", model_name="vit_small_patch14_dinov2.lvd142m", out_indices=[11]
        ),
        cache_dir="work_dirs/feature_cache",
    ),
    head=dict(radius=_base_.codec.heatmap_size[1] // 4 + 1, decoder=_base_.codec),
    test_cfg=dict(flip_test=False),
)
train_dataloader = dict(
    batch_size=16,
    dataset=dict(
        split=["train", "train", "extension"],
        indices=4800,
        pipeline=[
            dict(type="LoadImage"),
            dict(
                type="FixedViews",
                num_views=1,
                transforms=[
                    dict(type="RandomFlip", direction="horizontal"),
                    dict(type="RandomWindow", cut_prob=0),
                ],
            ),
            dict(type="GetBBoxCenterScale", padding=1.0),
            dict(type="TopdownAffine", input_size=_base_.codec.input_size, use_udp=True),
            dict(type="GenerateTarget", encoder=_base_.codec),
            dict(type="PackPoseInputs"),
        ],
    ),
)
train_cfg = dict(max_iters=700)
auto_scale_lr = dict(enable=False, base_batch_size=16)
