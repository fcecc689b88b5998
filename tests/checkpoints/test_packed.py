import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from mmengine.runner import CheckpointLoader
from running import read_metrics, run_cli, run_process
from safetensors.torch import load_file, save_file
from torch import nn

from mmbodyparse.backbones import TimmViT
from mmbodyparse.checkpoints.packed import pack_weights, read_checkpoint
from mmbodyparse.checkpoints.packed_format import check_preprocessing, read_arrays, read_header
from mmbodyparse.errors import InputError

ENCODER = "test_vit.r160_in1k"
PREPROCESSING = dict(
    pipeline=[dict(type="TopdownAffine", input_size=[96, 96])],
    normalization=dict(mean=[1.0, 2.0, 3.0]),
)


def write_encoder(seed):
    torch.manual_seed(seed)
    save_file(timm.create_model(ENCODER).state_dict(), f"{ENCODER}.safetensors")


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model with one modified encoder tensor, packed as `a.safetensors`."""
    monkeypatch.setenv("MMBODYPARSE_ENCODERS", str(tmp_path))
    write_encoder(seed=0)
    backbone = TimmViT(ENCODER, out_indices=(1,), lora_blocks=1, lora_rank=2)
    backbone.init_weights()
    backbone.model.blocks[0].norm1.bias.data += 1
    model = nn.ModuleDict(dict(backbone=backbone, head=nn.Linear(100, 100)))
    meta = dict(keypoint_id2name={0: "neck"}, sigmas=np.float32([0.5]))
    Path("a.safetensors").write_bytes(pack_weights(model, meta, PREPROCESSING, dict(pi=0.2)))
    return model


def test_pack_omits_exactly_the_unchanged_encoder_tensors(model):
    state = model.state_dict()
    expected_names = {name for name in state if "lora_" in name or name.startswith("head.")}
    expected_names.add("backbone.model.blocks.0.norm1.bias")
    assert load_file("a.safetensors").keys() == expected_names < state.keys()

    checkpoint = read_checkpoint("a.safetensors")
    expected_state = state | {"head.weight": state["head.weight"].half()}
    torch.testing.assert_close(checkpoint["state_dict"], dict(expected_state), rtol=0, atol=0)
    np.testing.assert_equal(
        checkpoint["meta"],
        dict(
            dataset_meta=dict(keypoint_id2name={0: "neck"}, sigmas=np.float32([0.5])),
            preprocessing=PREPROCESSING,
            graph_settings=dict(pi=0.2),
        ),
    )


def test_numpy_reader_imports_no_framework(model):
    code = (
        "import sys; from mmbodyparse.checkpoints.packed_format import read_arrays\n"
        "print(len(read_arrays('a.safetensors')), {'torch', 'timm', 'mmengine'} & {*sys.modules})"
    )
    assert run_process(sys.executable, "-c", code) == f"{len(model.state_dict())} set()\n"


def test_different_encoder_file_is_rejected(model):
    write_encoder(seed=1)
    for read in (read_checkpoint, read_arrays):
        with pytest.raises(InputError, match=f"{ENCODER}.safetensors does not contain"):
            read("a.safetensors")


def test_format_1_opens(model):
    header = dict(
        format_version=1,
        encoders={"backbone.model.": dict(model_name=ENCODER, tensors=["cls_token"])},
        dataset_meta={"items": [["classes", ["background", "head"]]]},
        preprocessing=dict(pipeline=[], normalisation=dict(mean=[1, 2, 3])),
    )
    save_file(dict(bias=torch.ones(2)), "old.safetensors", dict(mmbodyparse=json.dumps(header)))
    checkpoint = read_checkpoint("old.safetensors")
    expected = {"bias": torch.ones(2), "backbone.model.cls_token": model.backbone.model.cls_token}
    torch.testing.assert_close(checkpoint["state_dict"], expected)
    assert checkpoint["meta"] == dict(
        dataset_meta=dict(classes=["background", "head"]),
        preprocessing=dict(pipeline=[], normalization=dict(mean=[1, 2, 3])),
        graph_settings={},
    )


@pytest.mark.parametrize(
    ("header", "message"),
    [('{"format_version": 99}', "format version 99"), ("[", "cannot read"), ("[]", "cannot read")],
)
def test_invalid_header_is_rejected(header, message):
    save_file({}, "a.safetensors", dict(mmbodyparse=header))
    with pytest.raises(InputError, match=rf"a\.safetensors.*{message}"):
        read_header("a.safetensors")


def test_preprocessing_mismatch_is_reported(recwarn):
    resize = PREPROCESSING["pipeline"][0]
    same = PREPROCESSING | dict(pipeline=[resize | dict(input_size=(96, 96))])
    check_preprocessing(PREPROCESSING, same, "a")
    assert not recwarn
    larger = PREPROCESSING | dict(pipeline=[resize | dict(input_size=(96, 128))])
    with pytest.warns(UserWarning, match=r"\[96, 96\].*\[96, 128\]"):
        check_preprocessing(PREPROCESSING, larger, "a")
    with pytest.raises(InputError, match=r"data_preprocessor\.mean"):
        check_preprocessing(PREPROCESSING, same | dict(normalization=dict(mean=[0, 0, 0])), "a")


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_non_finite_weights_are_rejected(value):
    state = dict(weight=torch.tensor([1.0, value]))
    header = dict(format_version=2, dataset_meta={"items": []}, preprocessing={})
    torch.save(dict(state_dict=state), "a.pth")
    torch.save(dict(model=state), "nested.pth")
    save_file(state, "plain.safetensors")
    save_file(state, "packed.safetensors", dict(mmbodyparse=json.dumps(header)))
    for name in ("a.pth", "nested.pth", "plain.safetensors", "packed.safetensors"):
        with pytest.raises(InputError, match=f"{name}: the tensor weight contains NaN"):
            CheckpointLoader.load_checkpoint(name)
    with pytest.raises(InputError, match="weight contains NaN"):
        pack_weights(nn.ParameterDict(state), {}, {})


class PickledCall:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("call", [(os.mkdir, ("created",)), (getattr, (np.ndarray, "dump"))])
@pytest.mark.parametrize("name", ["hub/checkpoints/a.pth", "https://a.invalid/a.pth"])
def test_objects_are_never_unpickled(call, name, tmp_path, monkeypatch):
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(dict(meta=PickledCall(*call)), "hub/checkpoints/a.pth")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))  # the URL is served from this cache
    monkeypatch.setattr(torch.hub, "download_url_to_file", None)
    with pytest.raises(InputError, match=r"a\.pth.*(never unpickled|may not look up)"):
        CheckpointLoader.load_checkpoint(name)
    assert not Path("created").exists()


def test_checkpoint_loads_after_safe_globals_are_cleared():
    torch.save(dict(meta=dict(sigmas=np.ones(2)), state_dict={}), "a.pth")
    with torch.serialization.safe_globals([np.ndarray, np.dtype]):
        pass
    assert read_checkpoint("a.pth")["meta"]["sigmas"].tolist() == [1, 1]


def test_packed_weights_score_as_their_checkpoint(tiny_pose):
    assert not run_cli("pack", tiny_pose.config, tiny_pose.checkpoint, "a.safetensors")
    for name, checkpoint in dict(packed="a.safetensors", full=tiny_pose.checkpoint).items():
        flags = [*tiny_pose.shared, "--work-dir", name]
        assert not run_cli("test", tiny_pose.config, checkpoint, *flags)
    assert read_metrics("packed")["PCK"] == pytest.approx(read_metrics("full")["PCK"], abs=0.5)
    assert read_metrics("packed")["PCK"] > 60


def test_pack_command_replaces_only_its_own_output(untrained_parser, capsys):
    command = ["pack", untrained_parser.config, untrained_parser.checkpoint]
    for value in (0.1, 0.2):
        assert not run_cli(*command, "a.safetensors", "--graph-settings", f"pi={value}")
        assert read_header("a.safetensors").graph_settings == dict(pi=value)
    assert run_cli(*command, "a.safetensors", "--graph-settings", "unknown=1")
    assert "unknown" in capsys.readouterr().err

    Path("b.safetensors").write_text("user data")
    assert run_cli(*command, "b.safetensors")
    assert Path("b.safetensors").read_text() == "user data"
    assert not run_cli(*command, "b.safetensors", "--overwrite")
    assert run_cli(*command[:2], "b.safetensors", "b.safetensors", "--overwrite")
    assert "is an input" in capsys.readouterr().err
