"""The graph's parameters and their valid ranges."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real

from mmbodyparse.errors import InputError

RANGES = {
    "lambda_x": (0.02, 100.0),
    "pi": (0.0, 5.0),
    "lambda_y": (0.1, 100.0),
    "psi": (0.0, 20.0),
    "beta": (0.0, 1.0),
    "bone_width": (0.1, 10.0),
    "pose_weight": (0.0, 50.0),
    "compactness": (1.0, 100.0),
    "part_weight": (0.0, 1.0),
    "confidence_threshold": (0.5, 1.0),
}
_MAX_SUPERPIXELS = 50_000


@dataclass(frozen=True)
class Settings:
    """The parameters of `refine`. The defaults were selected on Pascal `tune`.

    Attributes:
        lambda_x: Weight of the pixels' initial likelihoods.
        pi: Weight of the superpixels in their pixels' likelihoods.
        lambda_y: Weight of the superpixels' initial likelihoods.
        psi: Weight of the pixels in their superpixels' likelihoods.
        beta: Decay rate of a bone's likelihood with the squared geodesic distance in Lab units.
        bone_width: Scale factor of the bones' radii.
        pose_weight: Scale factor of the pose prior's logit offsets, which were trained at 5.
        compactness: SLIC's weight of spatial distance relative to color distance.
        superpixels: The approximate superpixel count of each layer.
        part_weight: Weight of the part maps in their geometric mean with the probabilities.
        confidence_threshold: A finest superpixel is left out of the graph, and its pixels keep
            their probabilities, if one class's mean probability there exceeds this both before
            and after the pose prior. 1 solves for every pixel. None derives it from `lambda_x`.
        prior_weights: A file from `tools/train_pose_prior.py`; None for the pretrained prior.
    """

    lambda_x: float = 1.6
    pi: float = 0.4
    lambda_y: float = 30.0
    psi: float = 0.5
    beta: float = 0.0001
    bone_width: float = 1.0
    pose_weight: float = 4.0
    compactness: float = 12.0
    superpixels: tuple[int, ...] = (1400, 500, 200)
    part_weight: float = 0.5
    confidence_threshold: float | None = None
    prior_weights: str | os.PathLike | None = None

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in RANGES.items():
            value = getattr(self, name)
            if value is None and name == "confidence_threshold":
                continue
            if not isinstance(value, Real) or not minimum <= float(value) <= maximum:
                raise InputError(f"{name} must be from {minimum} to {maximum}; got {value!r}.")
        counts = tuple(self.superpixels) if isinstance(self.superpixels, Iterable) else ()
        if not counts or not all(
            isinstance(count, Integral) and 1 <= count <= _MAX_SUPERPIXELS for count in counts
        ):
            raise InputError(
                f"superpixels must list counts from 1 to {_MAX_SUPERPIXELS}; "
                f"got {self.superpixels!r}."
            )
        object.__setattr__(self, "superpixels", tuple(sorted(counts, reverse=True)))
        if not isinstance(self.prior_weights, str | os.PathLike | None):
            raise InputError(f"prior_weights must be a path or None; got {self.prior_weights!r}.")

    def get_confidence_threshold(self) -> float:
        """Return the threshold, which by default is higher where the graph smooths more."""
        return self.confidence_threshold or max(0.9, 1 - self.lambda_x / 16)
