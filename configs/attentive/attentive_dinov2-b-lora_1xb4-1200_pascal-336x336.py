# A seven-class DINOv2-B parser for a CPU. Its stem and head start from the run below.
_base_ = "attentive_dinov2-s-lora_1xb4-4k_pascal-336x336.py"

checkpoint = "work_dirs/attentive_dinov2-s-lora_1xb4-4k_pascal-336x336/iter_4000.pth"
small = dict(type="Pretrained", checkpoint=checkpoint)
model = dict(
    backbone=dict(
        encoder=dict(model_name="vit_base_patch14_dinov2.lvd142m", lora_blocks=6),
        stem_init_cfg=dict(small, prefix="backbone.stem."),
    ),
    decode_head=dict(init_cfg=dict(small, prefix="decode_head.")),
)
train_cfg = dict(max_iters=1200)
