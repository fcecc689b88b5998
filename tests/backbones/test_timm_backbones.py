"""The timm backbones against timm's own models, with small random weights."""

from functools import partial

import pytest
import timm
import torch
import torch.nn.functional as F
from mmengine.registry import DefaultScope
from safetensors.torch import save_file
from timm.layers import convert_sync_batchnorm, resample_abs_pos_embed

from mmbodyparse.backbones import TimmBackbone, TimmViT, revert_sync_batchnorm
from mmbodyparse.backbones.lora import merge_lora
from mmbodyparse.checkpoints.matching import match_state_dict
from mmbodyparse.errors import InputError
from mmbodyparse.pose import BodyPoseEstimator
from mmbodyparse.seg import BodyPartSegmentor

VIT_SIZES = dict(embed_dim=32, depth=2, num_heads=2)
TRANSFORMERS = [
    "vit_small_patch14_dinov2.lvd142m",
    "vit_small_patch14_reg4_dinov2.lvd142m",
    "vit_small_patch16_dinov3.lvd1689m",
    "vit_small_patch16_dinov3_qkvb.lvd1689m",
    "eva02_tiny_patch14_224.mim_in22k",
    "vit_base_patch16_siglip_224.v2_webli",
    "vit_base_patch16_clip_224.openai",
    "aimv2_large_patch14_224.apple_pt",
    "vit_dwee_patch16_reg1_gap_256",
    "vit_small_patch16_224.augreg_in21k_ft_in1k",
    "deit3_small_patch16_224.fb_in1k",
]
SWIN_SIZES = dict(embed_dim=8, depths=(2, 2, 2, 2), num_heads=(1, 1, 2, 2), strict_img_size=False)
# The model's options, and the size to which an input of 70x100 pixels is resized.
PYRAMIDS = {
    "test_resnet": ({}, (96, 128)),
    "test_efficientnet": ({}, (96, 128)),
    "test_convnext": ({}, (96, 128)),
    "mobilenetv3_small_050": ({}, (96, 128)),
    "swin_tiny_patch4_window7_224": (SWIN_SIZES, (96, 128)),
    "swinv2_tiny_window8_256": (SWIN_SIZES, (96, 128)),
    "maxvit_pico_rw_256": (dict(img_size=64, depths=(1, 1, 1, 1)), (128, 128)),
    "hiera_tiny_224": (dict(embed_dim=8, stages=(1, 1, 1, 1), img_size=(64, 64)), (64, 64)),
    "eva02_tiny_patch14_224": (dict(VIT_SIZES, depth=4, dynamic_img_size=True), (70, 112)),
}


def create_reference(name, **options):
    torch.manual_seed(0)
    model = timm.create_model(name, **options).eval()
    for parameter in model.parameters():  # so that layer scales and embeddings affect the output
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model


@pytest.fixture
def save_encoder(tmp_path, monkeypatch):
    monkeypatch.setenv("MMBODYPARSE_ENCODERS", str(tmp_path))
    return lambda name, model: save_file(model.state_dict(), tmp_path / f"{name}.safetensors")


def assert_all_parameters_get_gradients(model, images):
    sum(level.square().sum() for level in model.train()(images)).backward()
    assert [n for n, p in model.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", [*TRANSFORMERS, *(f"pyramid/{name}" for name in PYRAMIDS)])
def test_features_equal_timm_at_non_native_size(name, dtype, monkeypatch, save_encoder):
    resample = partial(resample_abs_pos_embed, antialias=False)
    monkeypatch.setattr("timm.models.vision_transformer.resample_abs_pos_embed", resample)
    if name in TRANSFORMERS:
        reference = create_reference(name, dynamic_img_size=True, **VIT_SIZES)
        save_encoder(name, reference)
        model = TimmViT(name, out_indices=[0, 1], **VIT_SIZES)
        model.init_weights()
        size = (70, 112) if "patch14" in name else (80, 112)
        run_reference = partial(reference.forward_intermediates, norm=True, intermediates_only=True)
    else:
        name = name.removeprefix("pyramid/")
        options, size = PYRAMIDS[name]
        indices = dict(out_indices=(-4, -3, -2, -1))
        run_reference = reference = create_reference(name, features_only=True, **indices, **options)
        # The backbone must choose the options for a variable input size by itself.
        options = {key: value for key, value in options.items() if not key.endswith("_img_size")}
        model = TimmBackbone(name, pretrained=False, **options)
        model.model.load_state_dict(reference.state_dict())
    images = torch.randn(2, 3, 70, 100)
    with torch.no_grad(), torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        features = model.eval()(images)
        expected = run_reference(F.interpolate(images, size, mode="bilinear"))
    if "swin" in name:
        expected = [level.permute(0, 3, 1, 2) for level in expected]
    assert [level.shape[1] for level in features] == model.feature_channels
    for level, expected_level in zip(features, expected, strict=True):
        assert level.shape == expected_level.shape
        error = (level.float() - expected_level).norm() / expected_level.float().norm()
        assert error < (1e-5 if dtype == torch.float32 else 0.01)
    if dtype == torch.float32:
        assert_all_parameters_get_gradients(model, images)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_only_lora_trains_and_merging_preserves_features(name):
    model = TimmViT(name, False, [1], lora_blocks=1, lora_rank=2, init_values=1.0, **VIT_SIZES)
    trainable = {key: p for key, p in model.named_parameters() if p.requires_grad}
    assert trainable and all("blocks.1" in key and "lora_" in key for key in trainable)
    images = torch.randn(1, 3, 30, 45)
    assert_all_parameters_get_gradients(model, images)
    initial_features = model.eval()(images)[0]
    for parameter in trainable.values():
        torch.nn.init.normal_(parameter, std=0.2)
    adapted_features = model(images)[0]
    merge_lora(model)
    assert (adapted_features - initial_features).abs().max() > 0.01
    torch.testing.assert_close(model(images)[0], adapted_features, atol=1e-4, rtol=1e-4)


def test_vit_returns_maps_in_order_of_out_indices():
    model, images = TimmViT("test_vit", False, [2, 0, -4]).eval(), torch.randn(1, 3, 32, 32)
    third, first, repeated_third = model(images)
    assert torch.equal(third, repeated_third) and len(model.model.blocks) == 3
    model.out_indices = [0]
    assert torch.equal(model(images)[0], first) and not torch.equal(first, third)


def test_vit_rejects_other_architectures():
    with pytest.raises(InputError, match="use TimmBackbone"):
        TimmViT("resnet18")


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_pyramid_loads_local_file_and_rejects_wrong_one(name, save_encoder):
    reference, model = create_reference(name), TimmBackbone(name).eval()
    save_encoder(name, reference)
    model.init_weights()
    images = torch.randn(1, 3, 64, 64)
    expected = reference.forward_intermediates(images, intermediates_only=True)[-1]
    torch.testing.assert_close(model(images)[-1], expected)
    save_encoder(name, create_reference("test_vit"))
    with pytest.raises(InputError, match=f"{name}.safetensors does not hold"):
        TimmBackbone(name).init_weights()


def test_revert_sync_batchnorm_keeps_fused_activations():
    model, images = create_reference("test_efficientnet"), torch.randn(2, 3, 32, 32)
    expected, names = model(images), list(model.state_dict())
    reverted = revert_sync_batchnorm(convert_sync_batchnorm(model))
    assert not any(isinstance(module, torch.nn.SyncBatchNorm) for module in reverted.modules())
    assert list(reverted.state_dict()) == names and torch.equal(reverted(images), expected)


def build_model(scope, name, mean, std):
    backbone = dict(type="TimmViT", model_name=name, pretrained=False, out_indices=[1], **VIT_SIZES)
    statistics = dict(mean=mean, std=std)
    with DefaultScope.overwrite_default_scope(scope):
        if scope == "mmseg":
            head = dict(type="FCNHead", channels=4, num_classes=3, in_index=0)
            preprocessor = dict(statistics, type="SegDataPreProcessor")
            return BodyPartSegmentor(backbone, head, data_preprocessor=preprocessor).eval()
        head = dict(type="HCRNHead", deconv_out_channels=None)
        preprocessor = dict(statistics, type="PoseDataPreprocessor")
        return BodyPoseEstimator(backbone, head, data_preprocessor=preprocessor).eval()


IMAGENET = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


@pytest.mark.parametrize("scope", ["mmseg", "mmpose"])
@pytest.mark.parametrize("statistics", [IMAGENET, ([127.5] * 3, [127.5] * 3), (None, None)])
@pytest.mark.parametrize("name", [TRANSFORMERS[0], TRANSFORMERS[6], TRANSFORMERS[9]])
def test_encoder_receives_its_pretrained_normalization(name, statistics, scope):
    model, inputs = build_model(scope, name, *statistics), []
    vit, pixels = model.backbone.model, 255 * torch.rand(1, 3, 112, 112)
    vit.patch_embed.register_forward_pre_hook(lambda _, args: inputs.append(args[0]))
    model.backbone(
        model.data_preprocessor(
            dict(inputs=list(pixels), data_samples=None if scope == "mmseg" else [])
        )["inputs"]
    )
    mean, std = (torch.tensor(vit.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    torch.testing.assert_close(inputs[0], (pixels / 255 - mean) / std, atol=1e-4, rtol=1e-4)


def test_checkpoint_keeps_normalization_of_its_training():
    trained, model = (build_model("mmpose", TRANSFORMERS[9], *IMAGENET) for _ in range(2))
    images, input_affine = torch.randn(1, 3, 32, 32), trained.backbone.input_affine
    for trained.backbone.input_affine in (None, input_affine):  # None: as in version 0.1
        model.load_state_dict(match_state_dict(model, trained.state_dict(), "checkpoint"))
        assert torch.equal(model.backbone(images)[0], trained.backbone(images)[0])
    assert (
        "backbone.input_affine"
        not in build_model("mmpose", TRANSFORMERS[0], *IMAGENET).state_dict()
    )


def test_frozen_modules_keep_their_weights_and_statistics():
    backbone = TimmBackbone("test_efficientnet", False, frozen_modules=["conv_stem", "bn1"]).train()
    before = {name: tensor.clone() for name, tensor in backbone.model.state_dict().items()}
    backbone(torch.randn(2, 3, 64, 64))[-1].square().sum().backward()
    torch.optim.AdamW(backbone.parameters()).step()
    after = backbone.model.state_dict()
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"blocks"}
