"""The reference implementation of diffusion: a maximum over the whole square window."""

import torch
import torch.nn.functional as F


def diffuse_by_unfold(heatmaps, weights, radius=7):
    batch_size, joint_count, height, width = heatmaps.shape
    steps = torch.arange(-radius, radius + 1, dtype=heatmaps.dtype)
    dy, dx = (grid.flatten() for grid in torch.meshgrid(steps, steps, indexing="ij"))
    costs = weights @ torch.stack([dx, dy, dx**2, dy**2])
    windows = F.unfold(F.pad(heatmaps, [radius] * 4, value=-torch.inf), 2 * radius + 1)
    windows = windows.view(batch_size, joint_count, -1, height, width)
    return (windows - costs[..., None, None]).max(dim=2).values
