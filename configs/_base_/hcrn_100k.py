# HCRN with a fully trained backbone, for a GPU. Add a dataset, a backbone and the codec.
_base_ = ["models/hcrn.py", "schedules/adamw.py", "pose_runtime.py"]

model = dict(head=dict(deconv_out_channels=(256, 256, 256), deconv_kernel_sizes=(4, 4, 4)))
train_cfg = dict(max_iters=100000, val_interval=10000)
