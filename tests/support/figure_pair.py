"""An input for the models of the `tiny_models` fixture."""

from pathlib import Path

import numpy as np
from PIL import Image

from mmbodyparse.fileio.figures import write_figures


def create_figure_pair():
    """Return an image (96,192,3) of two figures, its labels, and their joints (2,14,2)."""
    figures = list(write_figures(Path("figures"), "val").items())[:2]
    image, labels = (
        np.hstack([Image.open(f"figures/{kind}/val/{path.name}") for path, _ in figures])
        for kind in ("images", "masks")
    )
    return image, labels, np.stack([figures[0][1], figures[1][1] + (96, 0, 0)])[..., :2]
