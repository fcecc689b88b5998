# Not trained.
_base_ = ["../_base_/hcrn_100k.py", "../_base_/datasets/lsp.py"]

model = dict(
    backbone=dict(
        type="ResNet",
        depth=101,
        init_cfg=dict(type="Pretrained", checkpoint="torchvision://resnet101"),
    ),
    head=dict(
        deconv_out_channels=(256, 256),
        deconv_kernel_sizes=(4, 4),
        decoder=_base_.codec,
        radius=_base_.codec.heatmap_size[1] // 4 + 1,
    ),
)
auto_scale_lr = dict(enable=False, base_batch_size=12)
