import onnxruntime
import pytest
import torch
from diffusion_reference import diffuse_by_unfold

from mmbodyparse.pose import diffuse


def create_inputs(seed, shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(seed)
    maps = torch.randn(shape, generator=generator).to(dtype)
    weights = (0.05 * torch.randn(shape[1], 4, generator=generator)).to(dtype)
    return maps.requires_grad_(), weights.requires_grad_()


@pytest.mark.parametrize("radius", [0, 1, 7, 12])
@pytest.mark.parametrize("shape", [(2, 3, 20, 17), (1, 1, 1, 1), (1, 2, 3, 30)])
def test_value_and_gradient_equal_reference(shape, radius):
    maps, weights = create_inputs(radius, shape)
    upstream = create_inputs(99, shape)[0].detach()
    actual, expected = diffuse(maps, weights, radius), diffuse_by_unfold(maps, weights, radius)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out, (maps, weights), upstream) for out in (actual, expected))
    )


def test_gradient_of_tie_goes_to_first_offset():
    maps, weights = torch.zeros(1, 1, 9, 9, requires_grad=True), torch.zeros(1, 4).requires_grad_()
    outputs = diffuse(maps, weights, 2), diffuse_by_unfold(maps, weights, 2)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), (maps, weights)) for x in outputs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_computed_in_float32(dtype):
    maps, weights = (
        create_inputs(0, (2, 3, 16, 16), dtype)[0],
        create_inputs(0, (2, 3, 1, 1), torch.float32)[1],
    )
    with torch.autocast("cpu", torch.bfloat16):
        result = diffuse(maps, weights)
    torch.testing.assert_close(result, diffuse_by_unfold(maps.float(), weights).to(dtype))
    result.sum().backward()
    assert maps.grad.dtype == dtype and weights.grad.abs().sum() > 0


@pytest.mark.slow
def test_exports_to_onnx(tmp_path):
    class Diffusion(torch.nn.Module):
        def forward(self, maps, weights):
            return diffuse(maps, weights)

    maps, weights = (x.detach() for x in create_inputs(0, (2, 3, 10, 12), torch.float32))
    torch.onnx.export(Diffusion().eval(), (maps, weights), tmp_path / "d.onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "d.onnx")
    (result,) = session.run(None, dict(maps=maps.numpy(), weights=weights.numpy()))
    torch.testing.assert_close(torch.from_numpy(result), diffuse_by_unfold(maps, weights))


def test_wrong_shapes_raise():
    with pytest.raises(ValueError, match=r"\(K,4\)"):
        diffuse(torch.zeros(1, 2, 3, 3), torch.zeros(3, 4))
