import pytest
import torch
from torch import nn

from mmbodyparse.backbones.lora import LoRALinear
from mmbodyparse.checkpoints.matching import match_state_dict
from mmbodyparse.errors import InputError


def build_model(class_count=2, **extra_layers):
    head = nn.ModuleDict(dict(classifier=nn.Linear(1, class_count, bias=False), **extra_layers))
    head.optional_prefixes = ("parts.",)
    return nn.ModuleDict(dict(backbone=nn.Linear(1, 1, bias=False), head=head))


def test_only_fine_tuning_may_lack_declared_optional_tensors():
    state, model = build_model().state_dict(), build_model(parts=nn.Linear(1, 1))
    assert match_state_dict(model, state, "a", fine_tuning=True).keys() == state.keys()
    assert match_state_dict(build_model(), model.state_dict(), "a").keys() == state.keys()
    with pytest.raises(InputError, match=r"2 tensors missing, such as head\.parts\.weight"):
        match_state_dict(model, state, "a")
    with pytest.raises(InputError, match=r"missing, such as head\.other\.weight"):
        match_state_dict(build_model(other=nn.Linear(1, 1)), state, "a", fine_tuning=True)


def test_only_new_labels_may_resize_head_tensors():
    state, model = build_model().state_dict(), build_model(class_count=3)
    assert list(match_state_dict(model, state, "a", True, new_labels=True)) == ["backbone.weight"]
    with pytest.raises(InputError, match="of a different shape"):
        match_state_dict(model, state, "a", fine_tuning=True)


def test_checkpoint_may_lack_defaulted_buffers():
    state, model = build_model().state_dict(), build_model()
    model.backbone.register_buffer("scale", torch.ones(1))
    with pytest.raises(InputError, match=r"missing, such as backbone\.scale"):
        match_state_dict(model, state, "a")
    model.backbone.defaulted_buffers = ("scale",)
    assert match_state_dict(model, state, "a").keys() == state.keys()


def test_lora_of_lower_rank_and_fewer_layers_loads_with_equal_outputs():
    torch.manual_seed(0)
    old = nn.Sequential(nn.Linear(3, 4), LoRALinear(nn.Linear(4, 5), 2))
    new = nn.Sequential(LoRALinear(nn.Linear(3, 4), 3), LoRALinear(nn.Linear(4, 5), 3))
    for layer in (old[1], *new):
        nn.init.normal_(layer.lora_up)
    new.load_state_dict(match_state_dict(new, old.state_dict(), "a"))
    inputs = torch.randn(6, 3)
    torch.testing.assert_close(new(inputs), old(inputs))
    assert new[0].lora_down.all() and new[1].lora_down.all()  # zero rows would get no gradient
    with pytest.raises(InputError, match="of a different shape"):
        match_state_dict(old, new.state_dict(), "a")
