# MMSeg's `UPerHead` at its standard width, with the same final losses.
_base_ = "attentive_r50_pascal.py"

model = dict(decode_head=dict(type="UPerHead", in_index=[0, 1, 2, 3], channels=512))
