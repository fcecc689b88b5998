Import:
  - configs/attentive/metafile.yml
  - configs/hcrn/metafile.yml
