# Not trained.
_base_ = "../_base_/attentive_pascal_20k.py"

model = dict(
    backbone=dict(
        type="SwinTransformer",
        embed_dims=96,
        depths=(2, 2, 6, 2),
        num_heads=(3, 6, 12, 24),
        init_cfg=dict(
            type="Pretrained",
            checkpoint="https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/"
            "swin/swin_tiny_patch4_window7_224_20220317-1cdeb081.pth",
        ),
    )
)
