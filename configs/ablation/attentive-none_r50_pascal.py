# Without attention.
_base_ = "attentive_r50_pascal.py"

model = dict(decode_head=dict(semantic_attention=False, contour_attention=False))
