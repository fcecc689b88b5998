"""Reads label maps from NumPy and MATLAB files, including raw PASCAL-Part annotations."""

from pathlib import Path

import numpy as np

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import PASCAL

from .images import check_size
from .matlab import validate_mat_file

ARRAY_SUFFIXES = (".mat", ".npy")

_PASCAL_PARTS = {
    "head": "head leye reye lear rear lebrow rebrow nose mouth hair neck",
    "torso": "torso",
    "upper_arm": "luarm ruarm",
    "lower_arm": "llarm rlarm lhand rhand",
    "upper_leg": "luleg ruleg",
    "lower_leg": "llleg rlleg lfoot rfoot",
}
_CLASS_ID_BY_PART = {
    part: PASCAL.index(name) for name, parts in _PASCAL_PARTS.items() for part in parts.split()
}
_NON_NUMERIC_MATLAB_CLASSES = ("cell", "char", "function", "object", "opaque", "sparse", "struct")


def _paint_pascal_parts(annotation: np.ndarray) -> np.ndarray:
    """Paint the parts of each person of a PASCAL-Part `anno` struct, in file order."""
    objects = annotation[0, 0]["objects"][0]
    labels = np.zeros(objects[0]["mask"].shape, np.uint8)
    for person in (entry for entry in objects if entry["class"][0] == "person"):
        for part in person["parts"].ravel():
            labels[part["mask"] > 0] = _CLASS_ID_BY_PART[part["part_name"][0]]
    return labels


def _read_matlab_array(path: Path) -> np.ndarray:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import matfile_version

    if matfile_version(path)[0] == 1:  # level 5; SciPy reads level 4 in Python, and rejects 7.3
        validate_mat_file(path.read_bytes())
    variables = whosmat(path)
    if ("anno", (1, 1), "struct") in variables:
        return _paint_pascal_parts(loadmat(path, variable_names=["anno"])["anno"])
    shapes = {
        name: shape
        for name, shape, matlab_class in variables
        if matlab_class not in _NON_NUMERIC_MATLAB_CLASSES
    }
    if len(shapes) > 1:  # scalars and vectors are metadata
        shapes = {name: shape for name, shape in shapes.items() if min(shape[:2]) > 1}
    if len(shapes) != 1:
        names = [name for name, _, _ in variables]
        raise InputError(f"{path}: expected exactly one label array; the variables are {names}.")
    ((name, shape),) = shapes.items()
    check_size(int(np.prod(shape[1:])), shape[0], path)
    return loadmat(path, variable_names=[name])[name]


def read_label_array(path: str | Path) -> np.ndarray:
    """Read a `.npy` file, a `.mat` file with one label array, or a PASCAL-Part annotation.

    Returns:
        The array (H, W), with a boolean, integer or floating-point dtype. PASCAL-Part gives the
        ids of `PASCAL`, and all background if there is no person.
    """
    path = Path(path)
    try:
        if path.suffix.lower() == ".mat":
            labels = _read_matlab_array(path)
        else:  # a memory map never unpickles, and defers reading until the size is checked
            labels = np.lib.format.open_memmap(path, mode="r")
    except InputError:
        raise
    except Exception as error:  # the parsers raise many types on corrupt files
        raise InputError(f"{path}: cannot be read as a label array ({error!r}).") from error
    if labels.ndim == 3 and 1 in (labels.shape[0], labels.shape[2]):
        labels = labels[..., 0] if labels.shape[2] == 1 else labels[0]
    if labels.ndim != 2 or labels.dtype.kind not in "biuf":
        raise InputError(f"{path}: expected (H, W) class ids, got {labels.dtype} {labels.shape}.")
    check_size(labels.shape[1], labels.shape[0], path)
    return np.array(labels, order="C")
