# Not trained.
_base_ = "hcrn_r101_1xb12-100k_lsp-224x168.py"

model = dict(
    backbone=dict(_delete_=True, type="VGG16FC7"),
    head=dict(deconv_out_channels=(256,), deconv_kernel_sizes=(4,)),
)
