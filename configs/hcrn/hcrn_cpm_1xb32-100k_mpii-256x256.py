# Not trained.
_base_ = "hcrn_r101_1xb32-100k_mpii-256x256.py"

model = dict(
    backbone=dict(_delete_=True, type="CPM", in_channels=3, out_channels=128, num_stages=6),
    head=dict(deconv_out_channels=(256,), deconv_kernel_sizes=(4,)),
)
# The backbone has no pretrained weights, so it trains at the full rate.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1.0))))
