# The paper's whole system. Not trained.
_base_ = "attentive_r101_4xb4-20k_pascal-336x336.py"

custom_hooks = [dict(type="GraphRefinementHook")]
