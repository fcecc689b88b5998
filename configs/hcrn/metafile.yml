Collections:
- Name: HCRN
  License: Apache License 2.0
  README: configs/hcrn/README.md
Models:
- Name: pose
  In Collection: HCRN
  Config: configs/zoo/pose.py
  Weights: mmbodyparse/weights/pose.safetensors
  Metadata:
    Training Data:
    - LSP
    - LSP extension
    - VOC
    Training Resources: 1x H100 GPU
  Results:
  - Task: Body 2D Keypoint
    Dataset: LSP, images 1001-1500
    Metrics:
      PCK@0.2: 91.8
- Name: pose_tiny
  In Collection: HCRN
  Config: configs/zoo/pose_tiny.py
  Weights: mmbodyparse/weights/pose_tiny.safetensors
  Metadata:
    Training Data:
    - LSP
    - LSP extension
    - VOC
    Training Resources: 1x H100 GPU
  Results:
  - Task: Body 2D Keypoint
    Dataset: LSP, images 1001-1500
    Metrics:
      PCK@0.2: 82.1
