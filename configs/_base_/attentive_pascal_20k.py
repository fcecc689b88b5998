# The attentive head with a fully trained backbone, for four GPUs. Add a backbone.
_base_ = [
    "models/attentive.py",
    "datasets/pascal_person_part.py",
    "schedules/adamw.py",
    "default_runtime.py",
]

train_cfg = dict(max_iters=20000)
train_dataloader = dict(num_workers=4, persistent_workers=True, pin_memory=True)
optim_wrapper = dict(optimizer=dict(lr=6e-4))
auto_scale_lr = dict(enable=False, base_batch_size=16)
