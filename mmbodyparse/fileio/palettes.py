"""Reads the palette that maps the colors of a mask to class ids."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from mmbodyparse.errors import InputError
from mmbodyparse.structures.classes import IGNORE_INDEX

from .text import IGNORE_NAMES, parse_cvat_labelmap, read_text, split_lines

Color = tuple[int, ...]
Palette = dict[Color, int]

_SEPARATOR = r"[\s,;:]"
_COLOR = (
    r"#(?P<hex>[0-9a-f]{6})"
    r"|[(\[]?\s*(?P<decimal>\d{1,3}(?:[\s,;]+\d{1,3}){2})\s*[)\]]?"
)
# No word of a name starts with a digit, so an explicit id is never taken for part of a name.
_NAME = r"[^\W\d][\w'/-]*(?: [^\W\d][\w'/-]*)*"
_LINE = re.compile(
    rf"(?:(?P<prefix>{_NAME}){_SEPARATOR}+)?(?:{_COLOR})"
    rf"(?:{_SEPARATOR}+(?:#\s+)?(?P<suffix>{_NAME}))?{_SEPARATOR}*",
    re.IGNORECASE,
)
_MAX_LINE_LENGTH = 200


def _parse_line(line: str) -> tuple[str, Color]:
    """Return the name, which may be empty, and the color of one line."""
    match = _LINE.fullmatch(line.replace('"', "")) if len(line) <= _MAX_LINE_LENGTH else None
    if match is None or (match["prefix"] and match["suffix"]):
        raise ValueError(f"{line[:80]!r} is not `R G B` or `#RRGGBB` with an optional name")
    values = bytes.fromhex(match["hex"]) if match["hex"] else re.findall(r"\d+", match["decimal"])
    return match["prefix"] or match["suffix"] or "", tuple(map(int, values))


def _assign_ids(entries: list[tuple[str, Color]]) -> list[tuple[int, Color]]:
    """Number the colors in order, except those named `ignore`."""
    numbered, next_id = [], 0
    for name, color in entries:
        if name.lower() in IGNORE_NAMES:
            numbered.append((IGNORE_INDEX, color))
        elif "ignor" in name.lower():
            raise ValueError(f"the name {name!r} is ambiguous; name ignored colors `ignore`")
        else:
            numbered.append((next_id, color))
            next_id += 1
    return numbered


def _parse_text(text: str) -> list[tuple[int, Color]]:
    lines = split_lines(unicodedata.normalize("NFC", text))  # `\w` skips combining marks
    if labels := parse_cvat_labelmap(lines):
        return _assign_ids([(name, _parse_line(color)[1]) for name, color in labels])
    return _assign_ids([_parse_line(line) for line in lines])


def _parse_json_color(value: Any) -> Color:
    if isinstance(value, list) and len(value) == 3 and all(type(item) is int for item in value):
        return tuple(value)
    if isinstance(value, str) and re.fullmatch("#[0-9a-fA-F]{6}", value):
        return _parse_line(value)[1]
    raise ValueError(f'{str(value)[:80]} is not [R, G, B] or "#RRGGBB"')


def _parse_json(text: str) -> list[tuple[int, Color]]:
    document = json.loads(text, object_pairs_hook=tuple)  # a dict would hide repeated keys
    if isinstance(document, list):
        return _assign_ids([("", _parse_json_color(value)) for value in document])
    numbered = []
    for key, value in document:
        if key.lower() not in IGNORE_NAMES and not key.isdecimal():
            raise ValueError(f"the key {key!r} is not a class id or `ignore`")
        numbered.append((int(key) if key.isdecimal() else IGNORE_INDEX, _parse_json_color(value)))
    class_ids = [class_id for class_id, _ in numbered if class_id != IGNORE_INDEX]
    if len(set(class_ids)) < len(class_ids):
        raise ValueError("a class id is repeated")
    return numbered


def read_palette(path: str | Path) -> Palette:
    """Read a palette file.

    Args:
        path: UTF-8 text in one of these formats. A color named `ignore` maps to `IGNORE_INDEX`.
            One color per line in class order, as `R G B`, `R,G,B` or `#RRGGBB`, with an optional
            name; CVAT's `labelmap.txt`; a JSON list of colors; a JSON object from id to color.

    Returns:
        The class id of each (R, G, B) color.

    Raises:
        InputError: A line has another format, or a color is repeated or out of range.
    """
    text = read_text(path)
    is_json = re.match(r'\s*(\{|\[\s*["\[{])', text) is not None
    palette: Palette = {}
    try:
        entries = _parse_json(text) if is_json else _parse_text(text)
        if not 0 < len(entries) <= IGNORE_INDEX:
            raise ValueError(f"expected 1 to {IGNORE_INDEX} colors, got {len(entries)}")
        for class_id, color in entries:
            if not all(0 <= value <= 255 for value in (class_id, *color)):
                raise ValueError(f"the id {class_id} or its color {color} is outside 0 to 255")
            if color in palette:
                raise ValueError(f"the color {color} is repeated")
            palette[color] = class_id
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: invalid palette: {error}.") from error
    return palette
