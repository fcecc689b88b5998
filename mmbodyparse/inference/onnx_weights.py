"""Fills a weightless ONNX graph with the tensors of a state dict, without torch.

In a weightless graph, each tensor of the state dict is an input with the name of its key.
`mmbodyparse.apis.export.export_weightless_graph` makes one.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

# With all 8 bits, the products of pairs overflow 16 bits on x86 processors that lack VNNI.
_MAX_QUANTIZED_WEIGHT = 63


def _get_merged_array(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    """Return a tensor as float32, with its layer's LoRA update if it is that layer's weight."""
    array = arrays[name].astype(np.float32)
    layer, _, kind = name.rpartition(".")
    if kind == "weight" and f"{layer}.lora_up" in arrays:
        # In float32 the product depends on the BLAS thread count, and int8 amplifies that.
        up, down = (arrays[f"{layer}.lora_{side}"].astype(np.float64) for side in ("up", "down"))
        array += up @ down
    return array


def _quantize_linear_layers(
    graph: onnx.GraphProto, tensors: dict[str, np.ndarray], excluded_modules: Sequence[str]
) -> None:
    """Replace each Transpose, MatMul and Add of a linear layer with one int8 product, in place.

    Weights get one scale per output channel, and activations one per call.
    """
    producers = {node.output[0]: node for node in graph.node}
    for node in graph.node:
        product = producers.get(node.input[0]) if node.op_type == "Add" else None
        if product is None or product.op_type != "MatMul" or node.input[1] not in tensors:
            continue
        transpose = producers.get(product.input[1])
        if transpose is None or transpose.op_type != "Transpose":
            continue
        name = transpose.input[0]
        if any(f".{module}." in f".{name}" for module in excluded_modules):
            continue
        weight = tensors.pop(name).T
        scales = np.abs(weight).max(axis=0).clip(1e-12) / _MAX_QUANTIZED_WEIGHT
        tensors[f"{name}.int8"] = (weight / scales).round().astype(np.int8)
        tensors[f"{name}.scale"] = scales
        inputs = [product.input[0], f"{name}.int8", f"{name}.scale", "", node.input[1]]
        node.CopyFrom(
            helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain="com.microsoft")
        )
        product.op_type = transpose.op_type = ""
    for index in reversed(range(len(graph.node))):
        if not graph.node[index].op_type:
            del graph.node[index]


def fill_graph(
    graph: bytes, arrays: Mapping[str, np.ndarray], int8_exclusions: Sequence[str] | None
) -> bytes:
    """Return a serialized ONNX model whose only input is the first of `graph`.

    Args:
        graph: A serialized weightless graph.
        arrays: The state dict, with its LoRA layers not merged.
        int8_exclusions: The linear layers of transformers run in int8, except in these modules,
            such as "blocks.0.mlp". If None, all run in float32.
    """
    model = onnx.load_from_string(graph)
    names = [value.name for value in model.graph.input[1:]]
    del model.graph.input[1:]
    tensors = {name: _get_merged_array(arrays, name) for name in names}
    if int8_exclusions is not None:
        _quantize_linear_layers(model.graph, tensors, int8_exclusions)
        if all(opset.domain != "com.microsoft" for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    while tensors:
        name, array = tensors.popitem()
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model.SerializeToString()
