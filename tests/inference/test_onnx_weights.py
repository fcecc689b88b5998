"""Filling, quantizing and caching of weightless graphs."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from mmbodyparse.inference.onnx_network import load_cached_network
from mmbodyparse.inference.onnx_weights import fill_graph

GENERATOR = np.random.default_rng(0)
SHAPES = {"weight": (5, 16), "bias": (5,), "lora_up": (5, 2), "lora_down": (2, 16)}
ARRAYS = {f"fc.{key}": GENERATOR.normal(size=SHAPES[key]).astype(np.float16) for key in SHAPES}
IMAGES = GENERATOR.integers(256, size=(2, 4, 16, 3), dtype=np.uint8)


def build_linear_model(int8_exclusions=None):
    """A linear layer along the image's width."""
    nodes = [
        helper.make_node("Transpose", ["fc.weight"], ["transposed"]),
        helper.make_node("MatMul", ["images", "transposed"], ["product"]),
        helper.make_node("Add", ["product", "fc.bias"], ["outputs"]),
    ]
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
        for name in ("images", "fc.weight", "fc.bias", "outputs")
    )
    graph = helper.make_graph(nodes, "linear", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    return fill_graph(model.SerializeToString(), ARRAYS, int8_exclusions)


def measure_relative_error(network):
    weight, bias, up, down = (array.astype(float) for array in ARRAYS.values())
    expected = IMAGES.transpose(0, 3, 1, 2) @ (weight + up @ down).T + bias
    return np.abs(network(IMAGES)["outputs"] - expected).max() / np.abs(expected).max()


@pytest.fixture(autouse=True)
def _use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMBODYPARSE_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("int8_exclusions", "low", "high"),
    [(None, 0, 1e-6), (["fc"], 0, 1e-6), ([], 1e-4, 0.02), (["f", "c"], 1e-4, 0.02)],
)
def test_filled_graph_computes_the_layer_with_its_lora_update(int8_exclusions, low, high):
    network = load_cached_network("linear", b"", lambda: build_linear_model(int8_exclusions))
    assert low <= measure_relative_error(network) < high


def test_cache_is_rebuilt_only_for_another_key_or_a_damaged_file(tmp_path):
    built_keys = []

    def load_network(key):
        def build_model():
            built_keys.append(key)
            return build_linear_model()

        assert measure_relative_error(load_cached_network("linear", key, build_model)) < 1e-6

    load_network(b"a")
    load_network(b"a")
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:100])
    for key in (b"a", b"a", b"b"):
        load_network(key)
    assert built_keys == [b"a", b"a", b"b"]


def test_unwritable_cache_still_gives_the_network(tmp_path):
    (tmp_path / "cache").write_text("a file in place of the directory")
    network = load_cached_network("linear", b"", lambda: build_linear_model())
    assert measure_relative_error(network) < 1e-6
