"""`diffuse` against the `unfold` reference: forward plus backward at (16,13,64,48)."""

import torch
from common import get_peak_megabytes, time_alternately
from diffusion_reference import diffuse_by_unfold

from mmbodyparse.pose import diffuse


def run_step(function, shape=(16, 13, 64, 48)):
    maps, weights = torch.rand(shape).requires_grad_(), (0.01 * torch.rand(13, 4)).requires_grad_()
    function(maps, weights).sum().backward()


if __name__ == "__main__":
    implementations = {"diffuse": diffuse, "unfold": diffuse_by_unfold}
    run_step(diffuse, (1, 13, 4, 4))
    start, memory = get_peak_megabytes(), {}
    for name, function in implementations.items():  # peak memory only grows
        run_step(function)
        memory[name] = get_peak_megabytes() - start
    times = time_alternately(
        {name: lambda f=f: run_step(f) for name, f in implementations.items()}, 5
    )
    for name in implementations:
        print(f"{name:8} {1000 * times[name]:7.1f} ms {memory[name]:7.0f} MB")
    print(f"{times['unfold'] / times['diffuse']:.0f}x faster")
