"""Heatmap diffusion, step 2 of a contextual refinement unit.

The deformation cost is an x term plus a y term, so the maximum over a square is a maximum
along x followed by one along y.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _iterate_candidates(maps: Tensor, weights: Tensor, radius: int, dim: int) -> Iterator[Tensor]:
    """Yield maps(p + d) - w0 d - w1 d², for d from -radius to radius along `dim` (2 or 3)."""
    padding = (radius, radius, 0, 0) if dim == 3 else (0, 0, radius, radius)
    padded = F.pad(maps, padding, value=-torch.inf)
    offsets = torch.arange(-radius, radius + 1, device=maps.device).to(maps.dtype)[:, None]
    costs = (offsets * weights[:, 0] + offsets * offsets * weights[:, 1])[..., None, None]
    for start in range(2 * radius + 1):
        yield padded.narrow(dim, start, maps.shape[dim]) - costs[start]


def _compute_maximum(maps: Tensor, weights: Tensor, radius: int, dim: int) -> Tensor:
    candidates = _iterate_candidates(maps, weights, radius, dim)
    maxima = next(candidates)
    for candidate in candidates:
        maxima = torch.maximum(maxima, candidate)
    return maxima


class _WindowMaximum(torch.autograd.Function):
    """`_compute_maximum` that saves no candidates: the backward pass recomputes the argmax."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weights: Tensor, radius: int, dim: int) -> Tensor:
        maxima = _compute_maximum(maps, weights, radius, dim)
        ctx.save_for_backward(maps, weights, maxima)
        ctx.radius, ctx.dim = radius, dim
        return maxima

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        maps, weights, maxima = ctx.saved_tensors
        radius, dim = ctx.radius, ctx.dim
        # Count the candidates before the first maximum. In-place float arithmetic is several
        # times faster here than boolean masks.
        offset, is_before_maximum = torch.full_like(maxima, -radius), torch.ones_like(maxima)
        for candidate in _iterate_candidates(maps, weights, radius, dim):
            offset += is_before_maximum.mul_(candidate.lt_(maxima))
        size = maps.shape[dim]
        position = torch.arange(size, device=maps.device).view([-1] + [1] * (3 - dim))
        source = offset.long().add_(position).clamp_(0, size - 1)
        grad_maps = torch.zeros_like(maps).scatter_add_(dim, source, grad)
        linear = grad * offset
        grad_weights = torch.stack([linear.sum((0, 2, 3)), (linear * offset).sum((0, 2, 3))], 1)
        return grad_maps, -grad_weights, None, None


def diffuse(heatmaps: Tensor, weights: Tensor, radius: int = 7) -> Tensor:
    """Diffuse heatmaps by a generalized distance transform over a square window.

    The value at p is the maximum of heatmaps(p + d) - weights · [dx, dy, dx², dy²] over the offsets
    d in [-radius, radius]².

    Args:
        heatmaps: (B,K,H,W). Offsets that leave the map are excluded.
        weights: (K,4), the deformation weights of each heatmap.
        radius: The window's radius, in heatmap cells.

    Returns:
        The diffused maps, with the shape and dtype of `heatmaps`. Half precision is computed
        in float32.
    """
    if heatmaps.ndim != 4 or weights.shape != (heatmaps.shape[1], 4):
        raise ValueError(
            "diffuse needs heatmaps (B,K,H,W) and weights (K,4); "
            f"got {tuple(heatmaps.shape)} and {tuple(weights.shape)}."
        )
    if radius < 0 or not heatmaps.is_floating_point():
        raise ValueError(
            "diffuse needs floating-point heatmaps and radius >= 0; "
            f"got {heatmaps.dtype} and radius={radius}."
        )
    dtype = torch.promote_types(heatmaps.dtype, torch.float32)
    maps, weights = heatmaps.to(dtype), weights.to(dtype)
    compute_maximum = _compute_maximum if torch.onnx.is_in_onnx_export() else _WindowMaximum.apply
    along_x = compute_maximum(maps, weights[:, 0::2], radius, 3)
    return compute_maximum(along_x, weights[:, 1::2], radius, 2).to(heatmaps.dtype)
