"""The user-facing API: `BodyParser`, its results, file prediction and export."""

from .parser import BodyParser
from .result import ParseResult

__all__ = ["BodyParser", "ParseResult"]
