"""Decoders that differ slightly from Llama must be computed as they are, or refused."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_graphs import make_model
from onnx_support import oracle

SIZE, VOCABULARY = 16, 40
PROMPT = list(range(3, 24))
PASTS = ["past_key_values.0.key", "past_key_values.0.value"]
PRESENTS = ["present.0.key", "present.0.value"]


class Decoder:
    """One head, then an activation. A test replaces one of the methods that take tensors."""

    def __init__(self):
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def op(self, operator, *operands, output=None, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        output = output or f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def linear(self, x, width=SIZE):
        return self.op("MatMul", x, self.rng.normal(0, 0.25, (SIZE, width)))

    def hides(self, distance, key):
        return self.op("Less", distance, 0)

    def adjust(self, scores):
        return self.op("Mul", scores, 0.25)

    def keep(self, cache):
        return cache

    def activate(self, x):
        return self.op("Relu", x)

    def save(self, path):
        op = self.op
        x = op("Gather", self.rng.normal(0, 1, (VOCABULARY, SIZE)), "input_ids")
        q, k, v = (op("Unsqueeze", self.linear(x), [1]) for _ in "qkv")
        k, v = (op("Concat", *pair, axis=2) for pair in zip(PASTS, (k, v), strict=True))
        for cache, present in zip((k, v), PRESENTS, strict=True):
            op("Identity", self.keep(cache), output=present)
        past, total = (op("Gather", op("Shape", cache), 2) for cache in (PASTS[0], k))
        key = op("Range", 0, total, 1)
        distance = op("Sub", op("Unsqueeze", op("Range", past, total, 1), [1]), key)
        scores = self.adjust(op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2])))
        hidden = op("Or", op("Less", distance, 0), self.hides(distance, key))
        shares = op("Softmax", op("Where", hidden, -1e30, scores))
        x = op("Add", x, op("Squeeze", op("MatMul", shares, v), [1]))
        op("Identity", self.linear(self.activate(self.linear(x)), VOCABULARY), output="logits")

        declare, real = helper.make_tensor_value_info, TensorProto.FLOAT
        inputs = [declare("input_ids", TensorProto.INT64, ["batch", "new"])]
        inputs += [declare(name, real, ["batch", 1, "past", SIZE]) for name in PASTS]
        outputs = [declare(name, real, None) for name in ("logits", *PRESENTS)]
        onnx.save(make_model(self.nodes, inputs, outputs, self.weights, opset=20), path)


@pytest.fixture
def command(tmp_path):
    def command(**methods):
        type("Changed", (Decoder,), methods)().save(tmp_path / "model.onnx")
        options = ["--ids", ",".join(map(str, PROMPT)), "-n", 3, "--workers", 2, "--precise"]
        return "run", tmp_path / "model.onnx", *options, "--logits", tmp_path / "logits.npy"

    return command


@pytest.mark.parametrize(
    "activate",
    [
        pytest.param(Decoder.activate, id="relu"),
        pytest.param(lambda d, x: d.op("ThresholdedRelu", x, alpha=0.1), id="thresholded"),
    ],
)
def test_an_activation_is_computed_as_it_is(mpkc, command, activate, tmp_path):
    mpkc(*command(activate=activate))
    expected = oracle.Oracle(tmp_path / "model.onnx").generate(PROMPT, 3).logits
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        ({"hides": lambda d, distance, key: d.op("Equal", distance, 17)}, "not as a window"),
        ({"hides": lambda d, distance, key: d.op("Equal", key, 1313)}, "not as a window"),
        ({"adjust": lambda d, scores: d.op("Min", scores, 5.0)}, "caps its scores"),
        ({"keep": lambda d, cache: d.op("Mul", cache, 0.9)}, "passes on unchanged"),
        ({"keep": lambda d, cache: d.op("Slice", cache, [-8], [2**62], [2])}, "context of 9"),
        ({"hides": lambda d, distance, key: d.op("Greater", distance, 11)}, "context of 12"),
    ],
)
def test_what_attention_cannot_do_is_refused(mpkc, command, methods, reason):
    assert reason in mpkc.refusal(*command(**methods))
