# HCRN on DINOv2-S with LoRA, trained on LSP and its extension.
_base_ = [
    "../_base_/models/hcrn.py",
    "../_base_/datasets/lsp.py",
    "../_base_/schedules/adamw.py",
    "../_base_/pose_runtime.py",
]

model = dict(
    backbone=dict(
        type="TimmViT",
        model_name="vit_small_patch14_dinov2.lvd142m",
        out_indices=[11],
        lora_blocks=9,
    ),
    head=dict(radius=_base_.codec.heatmap_size[1] // 4 + 1, decoder=_base_.codec),
)
train_cfg = dict(max_iters=4000, val_interval=1000)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5))))
auto_scale_lr = dict(enable=False, base_batch_size=12)
