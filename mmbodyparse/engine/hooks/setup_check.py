"""A hook that validates the dataset, the config and the checkpoint against each other."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.model import BaseTTAModel, is_model_wrapper
from mmengine.registry import HOOKS
from mmengine.runner import BaseLoop, Runner
from torch import Tensor, nn

from mmbodyparse.checkpoints.matching import get_label_names, match_state_dict
from mmbodyparse.checkpoints.packed import read_checkpoint
from mmbodyparse.checkpoints.packed_format import check_preprocessing
from mmbodyparse.config import get_preprocessing, iterate_dicts
from mmbodyparse.errors import InputError

_MIN_LOADED_FRACTION = 0.9


def unwrap_model(model: nn.Module) -> Any:
    """Return the model inside any distributed and test-time augmentation wrappers."""
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    return model


def _get_dataset_labels(loop: BaseLoop) -> list[str]:
    return get_label_names(getattr(loop.dataloader.dataset, "metainfo", None))


def _check_labels(model: Any, names: list[str]) -> None:
    class_count = getattr(getattr(model, "decode_head", None), "num_classes", None)
    if names and class_count not in (None, len(names)):
        raise InputError(
            f"The head has num_classes={class_count}, but the dataset has {len(names)} classes: "
            f"{names}."
        )
    hierarchy = getattr(getattr(model, "head", None), "hierarchy", None)
    joints = list(getattr(hierarchy, "joints", names))
    if names and joints != names:
        raise InputError(f"The head's hierarchy has the joints {joints}, but the dataset {names}.")


def _compute_fingerprint(tensor: Tensor) -> tuple[int, float, float]:
    return tensor.numel(), float(tensor.max()), float(tensor.min())


def _check_pretrained(model: nn.Module) -> None:
    """Raise if a `Pretrained` `init_cfg` did not load, for which MMEngine only logs a warning.

    Backbones rename tensors while loading, so the comparison is by value.
    """
    for name, module in model.named_modules():
        for init_cfg in iterate_dicts(getattr(module, "init_cfg", None)):
            if init_cfg.get("type") != "Pretrained":
                continue
            fingerprints = {
                _compute_fingerprint(value)
                for node in iterate_dicts(read_checkpoint(init_cfg["checkpoint"]))
                for value in node.values()
                if isinstance(value, Tensor) and value.ndim > 1
            }
            is_loaded = [
                _compute_fingerprint(parameter.detach()) in fingerprints
                for parameter in module.parameters()
                if parameter.ndim > 1
            ]
            if sum(is_loaded) < _MIN_LOADED_FRACTION * len(is_loaded):
                raise InputError(
                    f"Only {sum(is_loaded)} of the {len(is_loaded)} weights of "
                    f"{name or 'the model'} were loaded from {init_cfg['checkpoint']}. "
                    "Check init_cfg.checkpoint and init_cfg.prefix."
                )


@HOOKS.register_module()
class SetupCheckHook(Hook):
    """Checks the class count, the checkpoint and the pretrained weights before the first step."""

    priority = "LOWEST"  # after hooks, such as EMAHook, that modify a loaded checkpoint

    def __init__(self) -> None:
        self._has_weights = False

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        meta, source = checkpoint.get("meta", {}), runner._load_from or ""
        loops = (runner._train_loop, runner._test_loop, runner._val_loop)
        loop = next((loop for loop in loops if isinstance(loop, BaseLoop)), None)
        saved_labels = get_label_names(meta.get("dataset_meta"))
        labels = _get_dataset_labels(loop) if loop else []
        fine_tuning = isinstance(runner._train_loop, BaseLoop) and not runner._resume
        if saved_labels and labels and saved_labels != labels and not fine_tuning:
            raise InputError(
                f"The checkpoint {source} does not match the config: it was trained on "
                f"{saved_labels}, and the dataset has {labels}."
            )
        new_labels = fine_tuning and saved_labels != labels
        model = unwrap_model(runner.model)
        state = match_state_dict(model, checkpoint, source, fine_tuning, new_labels)
        # The runner loads the checkpoint's own tensors, so they need the padded LoRA.
        padded = {name: tensor for name, tensor in state.items() if ".lora_" in name}
        checkpoint.get("state_dict", checkpoint).update(padded)
        is_tta = any(isinstance(module, BaseTTAModel) for module in runner.model.modules())
        uses_test_pipeline = runner.cfg.get("test_dataloader") and not (fine_tuning or is_tta)
        if uses_test_pipeline and "preprocessing" in meta:
            check_preprocessing(meta["preprocessing"], get_preprocessing(runner.cfg), source)
        self._has_weights = True

    def before_train(self, runner: Runner) -> None:
        model = unwrap_model(runner.model)
        _check_labels(model, _get_dataset_labels(runner.train_loop))
        if not self._has_weights:
            _check_pretrained(model)
        self._has_weights = True

    def before_val(self, runner: Runner) -> None:
        _check_labels(unwrap_model(runner.model), _get_dataset_labels(runner.val_loop))

    def before_test(self, runner: Runner) -> None:
        _check_labels(unwrap_model(runner.model), _get_dataset_labels(runner.test_loop))
        if not self._has_weights:
            raise InputError("Testing requires a checkpoint, but load_from is not set.")
