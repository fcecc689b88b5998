# The zoo recipes' pose data. tools/dataset_converters/ prepares the training sources under
# data/body_parts; `--data-root` moves the directory with lsp/, for validation and testing.
data_root = "data"
codec = dict(type="UDPHeatmap", heatmap_size=(24, 32), sigma=4 / 3, blur_kernel_size=7)
repeats = dict(pascal=8, voc=3, lsp=5, lspet=1)
sources = {
    name: dict(
        type="PartPoseDataset",
        ann_file=f"data/body_parts/{name}/keypoints.json",
        data_prefix=dict(img=f"data/body_parts/{name}/images"),
    )
    for name in repeats
}
augmentation = [
    dict(type="LoadImage"),
    dict(type="RandomFlip", direction="horizontal"),
    dict(type="PaintOver", prob=0.2),
    dict(type="RandomWindow"),
    dict(type="GetBBoxCenterScale", padding=1.0),
    dict(
        type="RandomBBoxTransform",
        shift_prob=0.25,
        shift_factor=0.08,
        scale_prob=0.6,
        scale_factor=(0.88, 1.2),
        rotate_factor=45,
        rotate_prob=0.3,
    ),
]
test_loading = [dict(type="LoadImage"), dict(type="GetBBoxCenterScale", padding=1.0)]
train_dataloader = dict(
    num_workers=4, pin_memory=True, sampler=dict(type="InfiniteSampler", shuffle=True)
)
val_dataloader = dict(
    batch_size=10,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False, round_up=False),
    dataset=dict(type="LSPDataset", data_root=data_root, split="tune", test_mode=True),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="test"))
val_evaluator = test_evaluator = dict(type="TorsoPCK", thr=0.2)
