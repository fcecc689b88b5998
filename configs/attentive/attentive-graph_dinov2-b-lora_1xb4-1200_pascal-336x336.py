# The seven-class DINOv2-B parser, tested with the graph and the pretrained pose model.
_base_ = "attentive_dinov2-b-lora_1xb4-1200_pascal-336x336.py"

custom_hooks = [dict(type="GraphRefinementHook")]
