Collections:
- Name: AttentiveDecoder
  License: Apache License 2.0
  Paper:
    Title: Graph-Boosted Attentive Network for Semantic Body Parsing
  README: configs/attentive/README.md
Models:
- Name: tiny
  In Collection: AttentiveDecoder
  Config: configs/zoo/tiny.py
  Weights: mmbodyparse/weights/tiny.safetensors
  Metadata:
    Training Data: Pascal-Person-Part, Clothing Co-Parsing, VOC, LSP extension
    Training Resources: 1x H100 GPU
  Results:
  - Task: Semantic Segmentation
    Dataset: Pascal-Person-Part, 400 of the 1817 test images, without the graph
    Metrics:
      mIoU: 64.65
- Name: small
  In Collection: AttentiveDecoder
  Config: configs/zoo/small.py
  Weights: mmbodyparse/weights/small.safetensors
  Metadata:
    Training Data: Pascal-Person-Part, Clothing Co-Parsing, VOC, LSP extension
    Training Resources: 1x H100 GPU
  Results:
  - Task: Semantic Segmentation
    Dataset: Pascal-Person-Part, 400 of the 1817 test images, without the graph
    Metrics:
      mIoU: 75.15
- Name: base
  In Collection: AttentiveDecoder
  Config: configs/zoo/base.py
  Weights: mmbodyparse/weights/base.safetensors
  Metadata:
    Training Data: Pascal-Person-Part, Clothing Co-Parsing, VOC, LSP extension
    Training Resources: 1x H100 GPU
  Results:
  - Task: Semantic Segmentation
    Dataset: Pascal-Person-Part, 400 of the 1817 test images, without the graph
    Metrics:
      mIoU: 78.73
- Name: large
  In Collection: AttentiveDecoder
  Config: configs/zoo/large.py
  Weights: mmbodyparse/weights/large.safetensors
  Metadata:
    Training Data: Pascal-Person-Part, Clothing Co-Parsing, VOC
    Training Resources: 1x H100 GPU
  Results:
  - Task: Semantic Segmentation
    Dataset: Pascal-Person-Part, 400 of the 1817 test images, without the graph
    Metrics:
      mIoU: 80.27
