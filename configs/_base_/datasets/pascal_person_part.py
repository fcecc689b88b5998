data_root = "data/pascal_person_part"
dataset_type = "PascalPersonPartDataset"

train_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadPartMask"),
    dict(
        type="RandomAffineCrop",
        crop_size=(336, 336),
        area=504 * 378,
        ratio_range=(0.65, 1.5),
        rotate_prob=0.25,
        degree=20,
        any_angle_prob=0,
    ),
    dict(type="RandomPartFlip", prob=0.5),
    dict(type="PackSegInputs"),
]
test_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="ResizeToArea", area=616 * 462),
    dict(type="LoadPartMask"),
    dict(type="PackSegInputs"),
]
tta_pipeline = [
    dict(type="LoadImageFromFile"),
    dict(
        type="TestTimeAug",
        transforms=[
            [dict(type="ResizeToArea", area=side * side) for side in (420, 532, 644)],
            [dict(type="RandomFlip", prob=prob, direction="horizontal") for prob in (0.0, 1.0)],
            [dict(type="LoadPartMask")],
            [dict(type="PackSegInputs")],
        ],
    ),
]
tta_model = dict(type="PartTTAModel")
train_dataloader = dict(
    batch_size=4,
    num_workers=2,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
    dataset=dict(type=dataset_type, data_root=data_root, split="train", pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type=dataset_type, data_root=data_root, split="tune", pipeline=test_pipeline),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="val"))
val_evaluator = dict(type="IoUMetric")
test_evaluator = val_evaluator
