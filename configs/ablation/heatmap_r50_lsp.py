# MMPose's `HeatmapHead` and its loss, with the layers of HCRN's first step.
_base_ = "hcrn_r50_lsp.py"

head = dict(_base_.model.head, type="HeatmapHead", out_channels=14, _delete_=True)
del head["hierarchy"], head["radius"]
model = dict(head=head)
