_base_ = "pascal_person_part.py"

data_root = "data/LIP"
dataset_type = "LIPPartDataset"
train_dataloader = dict(dataset=dict(type=dataset_type, data_root=data_root))
val_dataloader = dict(dataset=dict(type=dataset_type, data_root=data_root, split="val"))
test_dataloader = val_dataloader
