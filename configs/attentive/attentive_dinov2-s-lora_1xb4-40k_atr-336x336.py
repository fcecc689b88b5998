# Not trained.
_base_ = [
    "../_base_/models/attentive_dinov2-s.py",
    "../_base_/datasets/atr.py",
    "../_base_/schedules/adamw.py",
    "../_base_/default_runtime.py",
]

model = dict(decode_head=dict(num_classes=18))
train_cfg = dict(max_iters=40000, val_interval=10000)
auto_scale_lr = dict(enable=False, base_batch_size=4)
