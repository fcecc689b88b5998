# Not trained.
_base_ = ["../_base_/hcrn_100k.py", "../_base_/datasets/crowdpose.py"]

model = dict(
    backbone=dict(type="TimmBackbone", model_name="resnet50.a1_in1k"),
    head=dict(
        hierarchy="crowdpose", decoder=_base_.codec, radius=_base_.codec.heatmap_size[1] // 4 + 1
    ),
    test_cfg=dict(shift_heatmap=True),
)
auto_scale_lr = dict(enable=False, base_batch_size=32)
