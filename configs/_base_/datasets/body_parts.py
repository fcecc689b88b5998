# Pascal's classes and `skirt`. tools/dataset_converters/ prepares the training sources under
# data/body_parts; `--data-root` moves the Pascal-Person-Part images of validation and testing.
data_root = "data/pascal_person_part"
classes = [
    "background", "head", "torso", "upper_arm", "lower_arm", "upper_leg", "lower_leg", "skirt",
]  # fmt: skip
dataset = dict(type="BodyPartDataset", metainfo=dict(classes=classes))
sources = {
    name: dict(
        dataset,
        data_prefix=dict(
            img_path=f"data/body_parts/{name}/images", seg_map_path=f"data/body_parts/{name}/masks"
        ),
    )
    for name in ("pascal", "no_people", "ccp", "voc", "lspet")
}
load_image = dict(type="LoadImageFromFile")
loading = [load_image, dict(type="LoadPartMask"), dict(type="LoadPersonIds")]
packing = [
    dict(type="RandomFlip", prob=0.5),
    dict(type="RandomToneCurve"),
    dict(type="PackPersonInputs"),
]
test_packing = [dict(type="LoadPartMask"), dict(type="PackSegInputs")]
tta_packing = [
    [dict(type="RandomFlip", prob=prob, direction="horizontal") for prob in (0.0, 1.0)],
    *([transform] for transform in test_packing),
]
train_dataloader = dict(
    batch_size=16,
    num_workers=4,
    pin_memory=True,
    sampler=dict(type="InfiniteSampler", shuffle=True),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(dataset, data_root=data_root, split="tune"),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="val"))
val_evaluator = test_evaluator = dict(type="PartIoUMetric", class_map=dict(skirt="background"))
tta_model = dict(type="PartTTAModel")
