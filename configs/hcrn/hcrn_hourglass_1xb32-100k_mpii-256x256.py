# Not trained.
_base_ = "hcrn_r101_1xb32-100k_mpii-256x256.py"

model = dict(
    backbone=dict(_delete_=True, type="HourglassNet", num_stacks=2),
    head=dict(deconv_out_channels=None),
)
# The backbone has no pretrained weights, so it trains at the full rate.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1.0))))
