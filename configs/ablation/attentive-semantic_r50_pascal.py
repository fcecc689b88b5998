# With semantic attention alone.
_base_ = "attentive_r50_pascal.py"

model = dict(decode_head=dict(contour_attention=False))
