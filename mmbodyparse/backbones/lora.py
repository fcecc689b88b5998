"""Low-rank adaptation (LoRA; Hu et al. 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class LoRALinear(nn.Module):
    """A frozen linear layer plus a trainable low-rank update that is initialized to zero.

    The frozen tensors keep their names, so pretrained weights load unchanged.
    """

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        bound = linear.in_features**-0.5
        self.lora_down = nn.Parameter(torch.empty(rank, linear.in_features).uniform_(-bound, bound))
        self.lora_up = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        update = F.linear(F.linear(x, self.lora_down), self.lora_up)
        return F.linear(x, self.weight, self.bias) + update

    @torch.no_grad()
    def to_linear(self) -> nn.Linear:
        """Return the plain linear layer that computes the same function."""
        linear = nn.Linear(self.weight.shape[1], self.weight.shape[0], device="meta")
        linear.weight = nn.Parameter(self.weight + self.lora_up @ self.lora_down, False)
        linear.bias = self.bias
        return linear


def add_lora(module: nn.Module, rank: int) -> None:
    """Replace every linear layer under `module` with a `LoRALinear` of rank `rank`."""
    for name, child in list(module.named_modules()):
        if isinstance(child, nn.Linear):
            module.set_submodule(name, LoRALinear(child, rank))


def merge_lora(module: nn.Module) -> None:
    """Replace every `LoRALinear` under `module` with its merged linear layer, for inference."""
    for name, child in list(module.named_modules()):
        if isinstance(child, LoRALinear):
            module.set_submodule(name, child.to_linear())
