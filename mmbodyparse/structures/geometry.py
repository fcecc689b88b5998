"""Image size arithmetic."""

from collections.abc import Sequence


def scale_size(size: Sequence[int], scale_factor: float, minimum: int = 1) -> tuple[int, int]:
    """Scale a (width, height) or (height, width) pair and round it.

    Args:
        size: Two side lengths in pixels.
        scale_factor: Multiplies both sides.
        minimum: Lower bound of each scaled side.

    Returns:
        The scaled sides, in the order of `size`.
    """
    first, second = (max(round(float(side * scale_factor)), minimum) for side in size)
    return first, second
