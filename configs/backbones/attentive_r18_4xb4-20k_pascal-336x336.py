# Not trained.
_base_ = "../_base_/attentive_pascal_20k.py"

model = dict(backbone=dict(type="TimmBackbone", model_name="resnet18.a1_in1k"))
