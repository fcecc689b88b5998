# Not trained.
_base_ = "../_base_/attentive_pascal_20k.py"

model = dict(
    backbone=dict(
        type="MixVisionTransformer",
        embed_dims=32,
        num_layers=[2, 2, 2, 2],
        num_heads=[1, 2, 5, 8],
        init_cfg=dict(
            type="Pretrained",
            checkpoint="https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/"
            "segformer/mit_b0_20220624-7e0fe6dd.pth",
        ),
    )
)
