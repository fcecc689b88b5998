data_root = "data"  # contains lsp/ and lspet/

codec = dict(
    type="UDPHeatmap", input_size=(168, 224), heatmap_size=(24, 32), sigma=4 / 3, blur_kernel_size=7
)
train_pipeline = [
    dict(type="LoadImage"),
    dict(type="RandomFlip", direction="horizontal"),
    dict(type="PaintOver", prob=0.2),
    dict(type="RandomWindow"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    dict(
        type="RandomBBoxTransform",
        shift_prob=0,
        scale_factor=(0.95, 1.1),
        rotate_factor=40,
        rotate_prob=0.3,
    ),
    dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True),
    dict(type="GenerateTarget", encoder=codec),
    dict(type="SuperviseAbsentJoints"),
    dict(type="PackPoseInputs"),
]
test_pipeline = [
    dict(type="LoadImage"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    dict(type="TopdownAffine", input_size=codec["input_size"], use_udp=True),
    dict(type="PackPoseInputs"),
]
train_dataloader = dict(
    batch_size=12,
    num_workers=2,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(
        type="LSPDataset",
        data_root=data_root,
        # The extension is twelve times as large, and mostly gymnastics and parkour.
        split=["train", "train", "train", "extension"],
        pipeline=train_pipeline,
    ),
)
val_dataloader = dict(
    batch_size=10,
    num_workers=2,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(
        type="LSPDataset", data_root=data_root, split="tune", test_mode=True, pipeline=test_pipeline
    ),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="test"))
val_evaluator = dict(type="TorsoPCK", thr=0.2)
test_evaluator = val_evaluator
