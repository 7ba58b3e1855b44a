"""A network's products of a few rows with stored matrices, which run on the linear task."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx_support import ROOT, outputs_of

STORED = ROOT / "test/data/stored"
ROUNDING = 2.0**-24
node = helper.make_node


def random(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def save_model(folder, nodes, inputs, weights, outputs):
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in inputs.items()
    ]
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "linears", declared, results, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def run_both(mpkc, folder, nodes, inputs, weights, outputs, *options, linears):
    model = save_model(folder, nodes, inputs, weights, outputs)
    assert mpkc.json("inspect", model, *options)["linears"] == linears
    expected = onnxruntime.InferenceSession(model).run(outputs, inputs)
    found = outputs_of(mpkc, model, inputs, folder, "--sanitize", *options)
    return found, dict(zip(outputs, expected, strict=True))


@pytest.mark.parametrize(
    ("dtype", "rows", "width", "hidden", "options"),
    [
        (np.float16, (1,), 256, 160, ["--workers", 3]),
        (np.float32, (2,), 512, 160, ["--workers", 2]),
        (np.float16, (2, 4), 517, 531, ["--workers", 2, "--target", "a100"]),
        (np.float32, (3,), 200, 198, ["--workers", 4]),
        pytest.param(np.float32, (8,), 1031, 600, ["--workers", 1], marks=pytest.mark.full),
        pytest.param(np.float16, (8,), 8192, 512, ["--workers", 5], marks=pytest.mark.full),
    ],
)
def test_a_residual_block_agrees_with_its_reference(
    mpkc, tmp_path, dtype, rows, width, hidden, options
):
    nodes = [
        node("MatMul", ["x", "w"], ["up"]),
        node("Add", ["up", "b"], ["biased"]),
        node("Tanh", ["biased"], ["hidden"]),
        node("Transpose", ["v"], ["back"]),
        node("MatMul", ["hidden", "back"], ["down"]),
        node("Add", ["down", "x"], ["y"]),
    ]
    inputs = {"x": random(1, *rows, width, dtype=dtype)}
    weights = {
        "w": (random(2, width, hidden) / np.sqrt(width)).astype(dtype),
        "v": (random(4, width, hidden) / np.sqrt(hidden)).astype(dtype),
        "b": random(3, hidden, dtype=dtype),
    }
    found, expected = run_both(mpkc, tmp_path, nodes, inputs, weights, ["y"], *options, linears=2)
    loads = mpkc.json("inspect", tmp_path / "model.onnx", *options)["loads"]
    assert loads == ("ring" if width == 512 else "direct")
    if dtype == np.float32:
        # onnxruntime's own float32 sums are further than the bound from the exact ones.
        x, w, v, b = (array.astype(np.float64) for array in (inputs | weights).values())
        expected["y"] = np.tanh(x @ w + b) @ v.T + x
    bound = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(found["y"], expected["y"], rtol=bound, atol=bound)


def test_a_matrix_that_others_read_is_on_the_device_once(mpkc, tmp_path):
    """The first product reads it as it is stored. The second would need a transposed copy."""
    nodes = [
        node("Gather", ["w", "id"], ["x"]),
        node("Gemm", ["x", "w"], ["scores"], transB=1),
        node("MatMul", ["scores", "w"], ["y"]),
    ]
    inputs, weights = {"id": np.array([7])}, {"w": random(1, 96, 64) / 8}
    found, expected = run_both(
        mpkc, tmp_path, nodes, inputs, weights, ["y"], "--workers", 2, linears=1
    )
    np.testing.assert_allclose(found["y"], expected["y"], atol=1e-6)
    facts = mpkc.json("inspect", tmp_path / "model.onnx", "--workers", 2)
    assert facts["weight_bytes"] == weights["w"].nbytes


def test_float32_is_kept_throughout(mpkc, tmp_path):
    wide = (random(1, 4, 256) * 10 ** np.random.default_rng(2).uniform(-25, 25, (4, 256))).astype(
        np.float32
    )
    wide[0, :2] = np.finfo(np.float32).max, np.finfo(np.float32).min
    extreme = random(3, 4, 256)
    extreme[0, 0], extreme[1, 5], extreme[2, 9] = np.inf, -np.inf, np.nan
    inputs = {"wide": wide, "extreme": extreme, "rows": 100 + random(4, 5, 1500)}
    weights = {
        "identity": np.eye(256, dtype=np.float32),
        "plain": random(5, 256, 64) / 2,
        "columns": 100 + random(6, 7, 1500),
        "halves": random(7, 256, 64, dtype=np.float16) / 2,
    }
    nodes = [
        node("MatMul", ["wide", "identity"], ["copy"]),
        node("MatMul", ["extreme", "plain"], ["unbounded"]),
        node("Gemm", ["rows", "columns"], ["deep"], transB=1),
        node("Cast", ["halves"], ["widened"], to=onnx.TensorProto.FLOAT),
        node("MatMul", ["extreme", "widened"], ["mixed"]),
    ]
    outputs = ["copy", "unbounded", "deep", "mixed"]
    found, expected = run_both(
        mpkc, tmp_path, nodes, inputs, weights, outputs, "--workers", 2, linears=4
    )
    np.testing.assert_array_equal(found["copy"], wide)
    for name, matrix in (("unbounded", "plain"), ("mixed", "halves")):
        # At this depth, ONNX Runtime's own rounding is past the tolerance.
        np.testing.assert_array_equal(found[name][:3], expected[name][:3])
        exact = extreme[3].astype(np.float64) @ weights[matrix]
        np.testing.assert_allclose(found[name][3], exact, atol=5e-6)
        assert {"inf", "-inf", "nan"} <= set(map(str, found[name].ravel()))
    exact = inputs["rows"].astype(np.float64) @ weights["columns"].T
    np.testing.assert_allclose(found["deep"], exact, rtol=6 * ROUNDING)


def test_halves_keep_their_infinities_beside_a_tiled_product(mpkc, tmp_path):
    inputs = {"x": random(1, 2, 128, dtype=np.float16), "many": random(2, 9, 128, dtype=np.float16)}
    inputs["x"][0, 3] = np.inf
    nodes = [node("MatMul", ["x", "w"], ["y"]), node("MatMul", ["many", "v"], ["z"])]
    weights = {"w": random(3, 128, 64, dtype=np.float16)}
    weights["v"] = weights["w"]
    found, expected = run_both(
        mpkc, tmp_path, nodes, inputs, weights, ["y", "z"], "--workers", 2, linears=1
    )
    assert np.isinf(found["y"][0]).all()
    for name in ("y", "z"):
        np.testing.assert_allclose(found[name], expected[name], rtol=2e-3, atol=1e-4)


def test_a_stored_schedule_for_the_tiled_product_still_applies(mpkc):
    def tasks(*options):
        emit = ["--workers", 2, "--emit", "schedule-json", "-o", "-"]
        text = mpkc("compile", STORED / "graph-2-mlp.json", *emit, *options).stdout
        return json.loads(text)["tasks"]

    stored = STORED / "mlp-schedule-1.json"
    assert {task["kind"] for task in tasks()} == {"formula_linear", "end"}
    assert tasks("--schedule", stored) == json.loads(stored.read_text())["tasks"]
