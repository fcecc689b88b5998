import pytest
from mmengine.config import Config
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from torch import nn

import mmbodyparse.engine  # noqa: F401
from mmbodyparse.paths import find_config


def build_block():
    return nn.ModuleDict(dict(linear=nn.Linear(2, 2), norm=nn.LayerNorm(2), rms=nn.RMSNorm(2)))


def test_schedule_exempts_norms_and_biases_that_match_custom_keys(caplog):
    backbone = nn.ModuleDict(dict(layer=build_block(), encoder=build_block(), frozen=build_block()))
    backbone.frozen.requires_grad_(False)
    model = nn.ModuleDict(dict(backbone=backbone, decode_head=build_block()))
    cfg = Config.fromfile(find_config("_base_/schedules/adamw.py"))
    MMLogger.get_current_instance().addHandler(caplog.handler)
    groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    MMLogger.get_current_instance().removeHandler(caplog.handler)

    names = {parameter: name for name, parameter in model.named_parameters()}
    actual = {names[p]: (g["lr"], g["weight_decay"]) for g in groups for p in g["params"]}
    learning_rates = {"backbone.layer": 1.5e-4, "backbone.encoder": 4.5e-4, "decode_head": 1.5e-3}
    decays = {"linear.weight": 0.05, "linear.bias": 0, "norm.weight": 0, "norm.bias": 0}
    assert actual == {
        f"{prefix}.{suffix}": (pytest.approx(learning_rate), decay)
        for prefix, learning_rate in learning_rates.items()
        for suffix, decay in {**decays, "rms.weight": 0}.items()
    }
    assert len(groups) == 6
    assert "WARNING" not in [record.levelname for record in caplog.records]
