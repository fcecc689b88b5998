"""An optimizer constructor whose `custom_keys` combine with the per-type multipliers."""

import logging
from typing import Any

from mmengine.logging import MMLogger
from mmengine.optim import DefaultOptimWrapperConstructor
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS
from torch import nn


def _filter_parameter_logs(record: logging.LogRecord) -> bool:
    """Reject the lines that MMEngine logs for each trainable or frozen parameter."""
    message = record.getMessage()
    return not (message.startswith("paramwise_options") or "requires_grad=False" in message)


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """Takes the `paramwise_cfg` of MMEngine's default constructor, with two differences.

    The `lr_mult` and `decay_mult` of a `custom_keys` entry multiply the result of
    `norm_decay_mult`, `bias_decay_mult` and the other per-type options, which MMEngine ignores
    on a match. Parameters with equal options share a group, so that torch batches their updates.
    """

    def add_params(self, params: list[dict], module: nn.Module, *args: Any, **kwargs: Any) -> None:
        """Append the parameter groups of the whole model `module` to `params`."""
        type_options = dict(self.paramwise_cfg)
        custom_keys = type_options.pop("custom_keys", {})
        sorted_keys = sorted(sorted(custom_keys), key=len, reverse=True)
        default = DefaultOptimWrapperConstructor(dict(optimizer=self.optimizer_cfg), type_options)
        single_groups: list[dict] = []
        logger = MMLogger.get_current_instance()
        logger.addFilter(_filter_parameter_logs)
        try:
            default.add_params(single_groups, module)
        finally:
            logger.removeFilter(_filter_parameter_logs)

        names = {parameter: name for name, parameter in module.named_parameters()}
        groups: dict[str, list] = {}
        for options in single_groups:
            (parameter,) = options.pop("params")
            matches = (custom_keys[key] for key in sorted_keys if key in names[parameter])
            custom: dict[str, Any] = next(matches, {})
            options["lr"] = options.get("lr", self.base_lr) * custom.get("lr_mult", 1.0)
            if self.base_wd is not None:
                weight_decay = options.get("weight_decay", self.base_wd)
                options["weight_decay"] = weight_decay * custom.get("decay_mult", 1.0)
            options |= {key: value for key, value in custom.items() if not key.endswith("_mult")}
            group_key = repr(sorted(options.items()))
            if group_key not in groups:
                groups[group_key] = []
                params.append({"params": groups[group_key], **options})
            groups[group_key].append(parameter)
        for group in params:
            options = {key: value for key, value in group.items() if key != "params"}
            first_name, count = names[group["params"][0]], len(group["params"])
            logger.info(f"Parameter group of {count} tensors, from {first_name}: {options}")
