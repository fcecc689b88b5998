import numpy as np
import torch

from mmbodyparse.backbones import FixedViews, FrozenEncoder

ENCODER = dict(type="TimmViT", model_name="test_vit", pretrained=False, out_indices=[0, 1])


def test_cache_is_reused_and_never_stale(tmp_path):
    model, images, calls = FrozenEncoder(ENCODER, tmp_path).train(), torch.randn(2, 3, 32, 48), []
    model.encoder.register_forward_hook(lambda *args: calls.append(1))

    def count_cache_misses(batch):
        calls.clear()
        features, miss_count = model(batch), len(calls)
        torch.testing.assert_close(features, model.encoder(batch))
        return miss_count

    assert [count_cache_misses(batch) for batch in (images, images, images.flip(0))] == [2, 0, 0]
    next(tmp_path.glob("*.features")).write_bytes(b"truncated")
    assert count_cache_misses(images) == 1
    assert count_cache_misses(images.flip(3)) == 2
    with torch.no_grad():
        model.encoder.model.norm.bias += 1
    assert count_cache_misses(images) == 2
    with torch.autocast("cpu", torch.bfloat16):
        assert model(images)[0].dtype == torch.bfloat16
    assert not any(p.requires_grad for p in model.parameters()) and not model.encoder.training


def test_fixed_views_gives_each_sample_num_views_outputs():
    views = FixedViews([lambda record: dict(value=np.random.rand())], num_views=3)
    np.random.seed(0)
    first, second = ({views(dict(sample_idx=i))["value"] for _ in range(40)} for i in (0, 1))
    assert len(first) == len(second) == 3 and not first & second
