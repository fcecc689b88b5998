"""Readers for id lists and class lists."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import CLASS_LISTS, IGNORE_INDEX

_COMMENT = re.compile(r"#+(\s.*)?")
_CVAT_LINE = re.compile(r"([^:]+):\s*(\d+\s*,\s*\d+\s*,\s*\d+)\s*:[^:]*:[^:]*")
_NUMBERED_NAME = re.compile(r"(\d{1,9})[\s:,;.=]+(\D.*)")
IGNORE_NAMES = ("ignore", "ignored")


def read_text(path: str | PathLike) -> str:
    """Return the contents of a UTF-8 file, without a byte-order mark."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8.")
    return text


def split_lines(text: str) -> list[str]:
    """Return the stripped lines, without blank lines, empty CSV rows and `# ` comments."""
    lines = (line.strip() for line in text.split("\n"))
    return [line for line in lines if line.strip(",;") and not _COMMENT.fullmatch(line)]


def parse_cvat_labelmap(lines: Sequence[str]) -> list[tuple[str, str]] | None:
    """Parse the `name:R,G,B:parts:actions` lines of CVAT's `labelmap.txt`.

    Returns:
        (name, "R,G,B") pairs with `background` first, or None if a line has another format.
    """
    labels = [(match[1].strip(), match[2]) for match in map(_CVAT_LINE.fullmatch, lines) if match]
    if not labels or len(labels) < len(lines):
        return None
    return sorted(labels, key=lambda label: label[0].lower() != "background")


def _read_class_file(path: str | PathLike) -> list[str]:
    lines = split_lines(read_text(path))
    if labels := parse_cvat_labelmap(lines):
        return [name for name, _ in labels if name.lower() not in IGNORE_NAMES]
    names = []
    for index, line in enumerate(lines):
        match = _NUMBERED_NAME.fullmatch(line)
        if match and int(match[1]) != index:
            raise InputError(f"{path}: {line!r} is at index {index}; list the classes from id 0.")
        name = (match[2] if match else line).strip('", ;')
        if not name or re.search(r"[,;:\t\[\]{}]|\s\d+\s+\d+\s+\d", name):
            raise InputError(f"{path}: {line!r} is not a class name; write one name per line.")
        names.append(name)
    return names


def resolve_class_names(classes: str | PathLike | Sequence[str]) -> list[str]:
    """Return class names in id order.

    Args:
        classes: The names; a key of `CLASS_LISTS`; or the path of a text file with one name per
            line, optionally after its id, or of CVAT's `labelmap.txt`.

    Raises:
        InputError: The file is invalid, a name is repeated, or there are not 2 to 255 names.
    """
    source = "classes"
    if isinstance(classes, str) and classes in CLASS_LISTS:
        names = list(CLASS_LISTS[classes])
    elif isinstance(classes, str | PathLike):
        source, names = str(classes), _read_class_file(classes)
    else:
        names = list(classes)
    if not 2 <= len(names) <= IGNORE_INDEX:
        raise InputError(f"{source}: expected 2 to {IGNORE_INDEX} class names, got {len(names)}.")
    if duplicates := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{source}: the class names {duplicates} are repeated.")
    return names
