# The paper's network. Not trained.
_base_ = "../_base_/attentive_pascal_20k.py"

model = dict(
    backbone=dict(
        type="ResNetV1c",
        depth=101,
        norm_cfg=dict(type="SyncBN"),
        init_cfg=dict(type="Pretrained", checkpoint="open-mmlab://resnet101_v1c"),
    )
)
