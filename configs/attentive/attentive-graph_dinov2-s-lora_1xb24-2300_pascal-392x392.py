# The pretrained `small` parser, tested with the graph and the pretrained pose model.
_base_ = "../zoo/small.py"

custom_hooks = [dict(type="GraphRefinementHook")]
