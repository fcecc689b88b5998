default_scope = "mmseg"
custom_imports = dict(imports=["mmbodyparse.seg", "mmbodyparse.engine"])
env_cfg = dict(
    cudnn_benchmark=False,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)
visualizer = dict(
    type="SegLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer"
)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=2),
    visualization=dict(type="SegVisualizationHook", interval=1),
    checks=dict(type="SetupCheckHook"),
    divergence=dict(type="DivergenceCheckHook"),
    resume=dict(type="ResumeHook"),
    archive=dict(type="CheckpointArchiveHook"),
)
log_processor = dict(by_epoch=False, window_size=50)
randomness = dict(seed=0, diff_rank_seed=True)
load_from = None
resume = False
