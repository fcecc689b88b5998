"""Exports models to ONNX: complete bundles, and the weightless graphs of the pretrained models."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxscript.optimizer
import torch
import torch.nn.functional as F
from onnxscript import ir
from onnxscript import opset18 as op
from onnxscript.function_libs.torch_lib.ops.nn import aten_upsample_bicubic2d_vec
from timm.layers import Attention
from torch import Tensor

from mmbodyparse.backbones.lora import merge_lora
from mmbodyparse.errors import InputError
from mmbodyparse.fileio.writer import Output
from mmbodyparse.inference.bundle import MANIFEST_NAME, MODEL_FILES, encode_manifest
from mmbodyparse.inference.onnx_network import OnnxNetwork
from mmbodyparse.inference.predictor import Predictor
from mmbodyparse.inference.standalone import ModelSpec
from mmbodyparse.inference.torch_network import InferenceModule

TOLERANCE = 2e-3
# (B,H,W). The first is traced, and all are checked. Every backbone accepts multiples of 64.
_SHAPES = ((2, 256, 192), (1, 192, 320), (3, 128, 128))
_FUSED_ATTENTION_OPSET = 23


class _BundleModule(InferenceModule):
    """Outputs `probabilities` at the size of the input, in place of `seg_logits`."""

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        outputs = super().forward(images)
        if not self.is_segmentor:
            return outputs
        logits = F.interpolate(
            outputs.pop("seg_logits"),
            images.shape[2:],
            mode="bilinear",
            align_corners=self.model.align_corners,
        )
        probabilities = logits.softmax(dim=1) if logits.shape[1] > 1 else logits.sigmoid()
        return dict(probabilities=probabilities, **outputs)


class _FlashAttention(Attention):
    """Exports DINOv2's unmasked attention as ONNX Runtime's blockwise kernel.

    The standard operator stores every attention weight, and needs transposed copies of its inputs.
    """

    def forward(self, x: Tensor, attn_mask: Tensor | None = None, **options: Any) -> Tensor:
        if attn_mask is not None:
            return super().forward(x, attn_mask, **options)
        attended = torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            self.qkv(x).chunk(3, dim=2),
            dict(num_heads=self.num_heads),
            dtype=x.dtype,
            shape=x.shape,
            version=1,
        )
        return self.proj(attended)


def _translate_bicubic_resize(
    maps: Any, output_size: Any, align_corners: bool, scale_factors: Any
) -> Any:
    """Resize a position embedding by two matrix products; ONNX Runtime's cubic `Resize` is slow.

    The operation is linear and separable, so its matrices are resized identity matrices.
    """
    sides = list(maps.shape[2:])
    if output_size is None or not all(isinstance(side, int) for side in sides):
        return aten_upsample_bicubic2d_vec(maps, output_size, align_corners, scale_factors)
    rows, columns = (
        aten_upsample_bicubic2d_vec(
            op.Constant(value=ir.tensor(np.eye(side, dtype=np.float32)[None, None])),
            size,
            align_corners,
            None,
        )
        for side, size in zip(
            sides, ([output_size[0], sides[0]], [sides[1], output_size[1]]), strict=True
        )
    )
    return op.MatMul(rows, op.MatMul(maps, columns))


def _trace_module(
    module: InferenceModule, shape: Sequence[int], dynamic_axes: Sequence[int], **options: Any
) -> Any:
    """Return the `ONNXProgram` of `module`, traced on images of `shape` (B,H,W)."""
    merge_lora(module.model)
    images = torch.zeros(shape[0], 3, *shape[1:])
    outputs = module.eval()(images)
    if not all(isinstance(output, Tensor) for output in outputs.values()):
        raise InputError("The model's head must output one tensor of logits or heatmaps.")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's own calls
        return torch.onnx.export(
            module,
            (images,),
            input_names=["images"],
            output_names=list(outputs),
            dynamic_shapes=(dict.fromkeys(dynamic_axes, torch.export.Dim.DYNAMIC),),
            custom_translation_table={
                torch.ops.aten.upsample_bicubic2d.vec: _translate_bicubic_resize
            },
            verbose=False,
            **options,
        )


def _remove_metadata(graph: ir.Graph) -> None:
    """Remove the stack traces, which contain paths of the exporting machine."""
    graph.metadata_props.clear()
    for node in graph.all_nodes():
        node.metadata_props.clear()
        for value in (*node.inputs, *node.outputs):
            if value is not None:
                value.metadata_props.clear()


def export_onnx(predictor: Predictor, path: Path, labels: Sequence[str]) -> float:
    """Write a float32 model with dynamic batch size, height and width, and check it.

    Args:
        predictor: An unprepared model. Its LoRA layers are merged in place.
        path: The file to write.
        labels: Class or joint names, stored as JSON in the metadata key `labels`.

    Returns:
        The largest difference from torch on random images of three sizes, relative to the
        output's magnitude where that exceeds 1.

    Raises:
        InputError: If the difference exceeds `TOLERANCE`.
    """
    module = _BundleModule(predictor)
    program = _trace_module(module, _SHAPES[0], (0, 2, 3))
    program.model.metadata_props["labels"] = json.dumps(list(labels))
    _remove_metadata(program.model.graph)
    ir.save(program.model, path, format="protobuf")
    network, generator, differences = OnnxNetwork(path), np.random.default_rng(0), []
    for shape in _SHAPES:
        images = generator.integers(256, size=(*shape, 3), dtype=np.uint8)
        actual = network(images)
        for name, expected in module(torch.from_numpy(images).permute(0, 3, 1, 2).float()).items():
            magnitude = max(float(expected.abs().max()), 1)
            differences.append(np.abs(actual[name] - expected.numpy()).max() / magnitude)
    difference = float(np.max(differences))
    if not difference <= TOLERANCE:
        raise InputError(
            f"ONNX Runtime differs from PyTorch by {difference:.2g}; the limit is {TOLERANCE}."
        )
    return difference


def _describe_model(predictor: Predictor) -> ModelSpec:
    spec = ModelSpec.from_metainfo(
        predictor.meta, predictor.preprocessing, predictor.graph_settings
    )
    if (predictor.model.test_cfg or {}).get("mode") != "slide":
        return spec
    # `StandaloneParser` refuses this step, instead of parsing the whole image at once.
    pipeline = [*predictor.steps, dict(type="SlidingWindowInference")]
    return replace(spec, preprocessing={**spec.preprocessing, "pipeline": pipeline})


def export_bundle(predictors: Mapping[str, Predictor], output: Output) -> dict[str, float]:
    """Write a bundle that `BodyParser` loads without torch.

    Args:
        predictors: The "parser" and, optionally, the "pose" model, both unprepared.
        output: Declares `MANIFEST_NAME` and the files of `MODEL_FILES`.

    Returns:
        The result of `export_onnx` for each file name.
    """
    specs = {key: _describe_model(predictor) for key, predictor in predictors.items()}
    differences = {}
    with output:
        for key, predictor in predictors.items():
            with output.stage_file(MODEL_FILES[key]) as path:
                differences[MODEL_FILES[key]] = export_onnx(predictor, path, specs[key].labels)
        output.write_bytes(MANIFEST_NAME, encode_manifest(specs))
    return differences


def export_weightless_graph(predictor: Predictor) -> bytes:
    """Serialize a graph for `inference.onnx_weights.fill_graph`.

    Args:
        predictor: An unprepared pretrained model, which no longer runs in torch afterwards. A pose
            model's input size is fixed in the graph.
    """
    module = InferenceModule(predictor)
    for layer in module.modules():
        if type(layer) is Attention:
            layer.__class__ = _FlashAttention
    shape, dynamic_axes = _SHAPES[0], [0, 2, 3]
    for step in predictor.steps:
        if "input_size" in step:
            shape, dynamic_axes = (2, step["input_size"][1], step["input_size"][0]), [0]
    model = _trace_module(
        module, shape, dynamic_axes, optimize=False, opset_version=_FUSED_ATTENTION_OPSET
    ).model
    state_dict = predictor.model.state_dict()
    for name, value in list(model.graph.initializers.items()):
        if (key := name.removeprefix("model.")) in state_dict:
            del model.graph.initializers[name]
            value.const_value, value.name = None, key
            if value.uses():
                model.graph.inputs.append(value)
    onnxscript.optimizer.optimize(model)
    _remove_metadata(model.graph)
    serialized = ir.to_proto(model)
    del serialized.graph.value_info[:]
    return serialized.SerializeToString()
