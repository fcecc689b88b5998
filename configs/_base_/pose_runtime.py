_base_ = "default_runtime.py"

default_scope = "mmpose"
custom_imports = dict(imports=["mmbodyparse.pose", "mmbodyparse.engine"])
# The OpenCV backend fails on current NumPy.
visualizer = dict(type="PoseLocalVisualizer", backend="matplotlib")
default_hooks = dict(visualization=dict(type="PoseVisualizationHook", enable=False))
