# The decay ends with the run, so `train_cfg.max_iters` alone sets the length.
train_cfg = dict(type="IterBasedTrainLoop", max_iters=4000, val_interval=2000)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(
    type="OptimWrapper",
    constructor="GroupedOptimWrapperConstructor",
    optimizer=dict(type="AdamW", lr=1.5e-3, betas=(0.9, 0.99), weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0.0,
        bias_decay_mult=0.0,
        flat_decay_mult=0.0,  # RMSNorm, layer scales and other vectors
        custom_keys={
            "backbone": dict(lr_mult=0.1),
            "backbone.encoder": dict(lr_mult=0.3),  # LoRA under a DetailStem
            "backbone.stem": dict(lr_mult=1.0),
            "head.layers": dict(lr_mult=3.0, decay_mult=0.0),  # HCRN's few scalars
        },
    ),
    clip_grad=dict(max_norm=2.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.02, end=100, by_epoch=False),
    dict(type="PolyLR", power=1.0, eta_min=0.0, by_epoch=False),
]
