# Not trained.
_base_ = ["../_base_/hcrn_100k.py", "../_base_/datasets/mpii.py"]

model = dict(
    backbone=dict(
        type="ResNet",
        depth=101,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet101"),
    ),
    head=dict(hierarchy="mpii", decoder=_base_.codec, radius=_base_.codec.heatmap_size[1] // 4 + 1),
    test_cfg=dict(shift_heatmap=True),
)
auto_scale_lr = dict(enable=False, base_batch_size=32)
