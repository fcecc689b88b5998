# Reports PCKh@0.5, with the annotated center and scale of each person.
_base_ = "topdown.py"

data_root = "data/mpii"
dataset = dict(type="MpiiDataset", data_root=data_root)
train_dataloader = dict(
    dataset=dict(dataset, ann_file="annotations/mpii_train.json", data_prefix=dict(img="images/"))
)
val_dataloader = dict(
    dataset=dict(
        dataset,
        ann_file="annotations/mpii_val.json",
        headbox_file=f"{data_root}/annotations/mpii_gt_val.mat",
        data_prefix=dict(img="images/"),
    )
)
test_dataloader = val_dataloader
val_evaluator = test_evaluator = dict(type="MpiiPCKAccuracy")
