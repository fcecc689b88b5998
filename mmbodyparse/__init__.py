"""Body-part parsing and pose for MMSegmentation and MMPose.

Importing this package loads neither framework. Import `mmbodyparse.seg`, `mmbodyparse.pose`
and `mmbodyparse.engine` to register the components.
"""

from typing import Any

__version__ = "0.1.0"
__all__ = ["BodyParser", "ParseResult"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from mmbodyparse import apis

        return getattr(apis, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
