# DINOv2-S on Pascal's seven classes, a recipe for a CPU.
_base_ = [
    "../_base_/models/attentive_dinov2-s.py",
    "../_base_/datasets/pascal_person_part.py",
    "../_base_/schedules/adamw.py",
    "../_base_/default_runtime.py",
]

auto_scale_lr = dict(enable=False, base_batch_size=4)
