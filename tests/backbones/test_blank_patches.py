import numpy as np
import pytest
import torch

from mmbodyparse.backbones import TimmViT


def build_vit(name="vit_small_patch14_dinov2", **options):
    torch.manual_seed(0)
    sizes = dict(embed_dim=24, depth=2, num_heads=2, img_size=56, init_values=1.0)
    model = TimmViT(name, False, [1], **sizes, **options)
    for block in model.model.blocks:  # large weights expose attention to a masked token
        torch.nn.init.normal_(block.attn.qkv.weight, std=0.2)
        torch.nn.init.normal_(block.attn.proj.weight, std=0.2)
    return model


def create_padded_crops(seed):
    """Return images with noise in a random window on one color. The last one is blank."""
    rng = np.random.default_rng(seed)
    images = torch.tensor([-2.1, -2.0, -1.8]).view(3, 1, 1).repeat(4, 1, 70, 56)
    for image in images[:-1]:
        top, left = rng.integers(0, 25, 2)
        window = image[:, top : top + rng.integers(20, 70), left : left + rng.integers(20, 56)]
        window[:] = torch.tensor(rng.normal(size=window.shape))
    return images


def compute_reference_features(model, image):
    """Run timm's blocks on one image, with the blank tokens removed from the sequence."""

    def is_blank(strip):
        return all(len(channel.unique()) == 1 for channel in strip)

    vit, (row_count, column_count) = model.model, (side // 14 for side in image.shape[1:])
    indices = [
        y * column_count + x
        for y in range(row_count)
        for x in range(column_count)
        if not is_blank(image[:, 14 * y : 14 * y + 14])
        and not is_blank(image[..., 14 * x : 14 * x + 14])
    ]
    prefix_count = vit.num_prefix_tokens
    tokens = vit._pos_embed(vit.patch_embed(image[None]))
    tokens = tokens[:, [*range(prefix_count), *(prefix_count + index for index in indices)]]
    features = torch.zeros(row_count * column_count, vit.embed_dim)
    features[indices] = vit.norm(vit.blocks(tokens))[0, prefix_count:]
    return features.T.unflatten(1, (row_count, column_count))


@pytest.mark.parametrize("name", ["vit_small_patch14_dinov2", "vit_small_patch14_reg4_dinov2"])
@pytest.mark.parametrize("seed", range(3))
def test_skip_blank_equals_removing_padding_tokens(name, seed):
    model, images = build_vit(name, skip_blank=True).eval(), create_padded_crops(seed)
    expected = torch.stack([compute_reference_features(model, image) for image in images])
    assert expected[:-1].any() and not expected[:-1].all() and not expected[-1].any()
    torch.testing.assert_close(model(images)[0], expected, atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model(images)[0].float(), expected, atol=0.1, rtol=0.05)
    model.skip_blank = False
    assert (model(images)[0] - expected)[expected != 0].abs().max() > 0.5


def test_skip_blank_keeps_interior_single_color_region():
    images = torch.randn(1, 3, 56, 56)
    images[..., 10:46, 10:46] = 0
    torch.testing.assert_close(build_vit(skip_blank=True)(images), build_vit()(images))
