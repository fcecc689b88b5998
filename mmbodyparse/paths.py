"""Paths of the files that are installed with the package."""

from pathlib import Path

from mmbodyparse.errors import InputError

PACKAGE_DIRECTORY = Path(__file__).parent


def get_config_directory() -> Path:
    """Return the packaged configs' directory: in the package in a wheel, beside it in a clone."""
    directory = PACKAGE_DIRECTORY / "configs"
    return directory if directory.is_dir() else PACKAGE_DIRECTORY.parent / "configs"


def find_config(name: str | Path) -> Path:
    """Resolve `name` against the working directory first, then against the packaged configs."""
    directory = get_config_directory()
    for path in (Path(name), directory / name, directory.parent / name):
        if path.is_file():
            return path
    raise InputError(f"{name}: no such config in the working directory or in {directory}.")
