# Not trained.
_base_ = "hcrn_r101_1xb32-100k_mpii-256x256.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="HRNet",
        extra={
            f"stage{n}": dict(
                num_modules=modules,
                num_branches=n,
                block="BASIC" if n > 1 else "BOTTLENECK",
                num_blocks=(4,) * n,
                num_channels=(32, 64, 128, 256)[:n] if n > 1 else (64,),
            )
            for n, modules in enumerate((1, 1, 4, 3), start=1)
        },
        init_cfg=dict(
            type="Pretrained",
            checkpoint="https://download.openmmlab.com/mmpose/pretrain_models/"
            "hrnet_w32-36af842e.pth",
        ),
    ),
    head=dict(deconv_out_channels=None),
)
