# The paper's literal form, in which only attention connects the layers.
_base_ = "attentive_r50_pascal.py"

model = dict(decode_head=dict(top_down=False))
