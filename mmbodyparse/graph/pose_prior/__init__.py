"""The pose prior: likelihood factors for the superpixels near skeletons (sections 2.2 and 2.4).

`geodesics` computes the paper's bone likelihoods, `confidence` weights each skeleton, `features`
describes superpixels and bones, `network` maps those features to logit offsets, and `factors`
converts the offsets from body parts to classes.
"""

from .confidence import AGREEMENT_THRESHOLDS
from .factors import compute_pose_prior

__all__ = ["AGREEMENT_THRESHOLDS", "compute_pose_prior"]
