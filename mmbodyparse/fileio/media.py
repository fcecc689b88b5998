"""Finding images and videos by their content."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from mmbodyparse.errors import InputError

from .images import UnknownFormatError, is_animation, open_image
from .writer import RECORD_DIRECTORY

MediaType = Literal["image", "animation", "video"]

# A file with one of these suffixes that cannot be decoded is an error; any other is skipped.
IMAGE_SUFFIXES = (
    ".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg",
    ".jpg", ".jxl", ".mpo", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff",
    ".webp",
)  # fmt: skip
_VIDEO_SUFFIXES = (
    ".3gp", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".mxf", ".ogv", ".vob", ".webm", ".wmv",
)  # fmt: skip


def has_media_suffix(path: Path) -> bool:
    """Return whether the name of `path` claims that it is an image or a video."""
    return path.suffix.lower() in (*IMAGE_SUFFIXES, *_VIDEO_SUFFIXES)


def identify_media(path: Path) -> MediaType:
    """Return the type of a file, judging by its header and never by its name.

    Raises:
        InputError: The file is missing, unreadable, or neither an image nor a video.
    """
    if not os.path.isfile(path):
        problem = "not a regular file" if os.path.exists(path) else "no such file"
        raise InputError(f"{path}: {problem}.")
    try:
        with open_image(path) as image:
            return "animation" if is_animation(image) else "image"
    except UnknownFormatError:
        from .video import check_video

        try:
            check_video(path)
        except InputError as error:
            if path.suffix.lower() in _VIDEO_SUFFIXES:
                raise
            raise InputError(f"{path}: not an image or a video in a supported format.") from error
        return "video"


def walk_directory(
    directory: Path, visited: set[str] | None = None
) -> Iterator[tuple[Path, str | OSError | None]]:
    """Walk a tree in sorted order, following symbolic links and entering each directory once.

    Yields:
        Each file with None, each skipped file or directory with the reason, and each directory
        that cannot be listed with the error.
    """
    visited = set() if visited is None else visited
    real_path = os.path.realpath(directory)
    if real_path in visited:
        yield directory, "already visited through another link"
        return
    visited.add(real_path)
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        yield directory, error
        return
    for entry in entries:
        path = directory / entry.name
        if entry.name == RECORD_DIRECTORY:
            continue
        if entry.name.startswith("."):
            yield path, "hidden"
        elif os.path.isdir(entry):
            yield from walk_directory(path, visited)
        else:
            yield path, None
