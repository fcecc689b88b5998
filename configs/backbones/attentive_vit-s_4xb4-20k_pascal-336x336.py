# Not trained.
_base_ = "../_base_/attentive_pascal_20k.py"

model = dict(
    backbone=dict(
        type="DetailStem",
        encoder=dict(type="TimmViT", model_name="vit_small_patch16_224.augreg_in21k_ft_in1k"),
    )
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone.encoder": dict(lr_mult=0.05)}))
