_base_ = "attentive.py"

model = dict(
    backbone=dict(
        type="DetailStem",
        encoder=dict(type="TimmViT", model_name="vit_small_patch14_dinov2.lvd142m", lora_blocks=8),
    )
)
