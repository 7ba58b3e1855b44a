"""A network's products have float32 accuracy, unless --matmul trades it for speed."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_support import ROOT, outputs_of

STORED = ROOT / "test/data/stored"
ROUNDING = 2.0**-24
LARGEST = np.finfo(np.float32).max


def random(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def save_model(path, nodes, inputs):
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in inputs.items()
    ]
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "products", declared, outputs)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return path


def make_inputs():
    wide = random(1, 40, 24) * 10 ** np.random.default_rng(2).uniform(-25, 25, (40, 24))
    left, right = wide.astype(np.float32), np.eye(24, dtype=np.float32)
    left[0, :2] = LARGEST, -LARGEST
    left[1] = 2**24 - 1 - np.arange(24)
    extreme = random(3, 40, 24)
    extreme[0, 0], extreme[1, 5], extreme[2, 9] = np.inf, -np.inf, np.nan
    extreme[3, :2] = np.inf, -np.inf
    extreme[4, 3] = np.uint32(0x7F800001).view(np.float32)
    plain = random(4, 24, 24)
    plain[0, :3] = 0, 1, -2
    integers = np.random.default_rng(5).integers
    return {
        "left": left,
        "identity": right,
        "extreme": extreme,
        "plain": plain,
        "counts": integers(-800, 800, (40, 24)).astype(np.float32),
        "weights": integers(-800, 800, (24, 24)).astype(np.float32),
        "rows": 100 + random(6, 5, 1500),
        "columns": 100 + random(7, 7, 1500),
        "image": random(8, 1, 1, 9, 9),
        "filters": random(9, 5, 1, 2, 3),
    }


INPUTS = make_inputs()
NODES = [
    helper.make_node("MatMul", ["left", "identity"], ["copy"]),
    helper.make_node("MatMul", ["extreme", "plain"], ["unbounded"]),
    helper.make_node("MatMul", ["counts", "weights"], ["integers"]),
    helper.make_node("Gemm", ["rows", "columns"], ["deep"], transB=1),
    helper.make_node("Conv", ["image", "filters"], ["shallow"], pads=[1, 1, 1, 1]),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("products") / "model.onnx", NODES, INPUTS)


@pytest.fixture(scope="module")
def expected(model):
    names = [node.output[0] for node in NODES]
    return dict(zip(names, onnxruntime.InferenceSession(model).run(names, INPUTS), strict=True))


@pytest.fixture(scope="module")
def found(mpkc, model):
    facts = mpkc.json("inspect", model, "--workers", 2)
    assert (len(facts["products"]), facts["matmul"]) == (len(NODES), "f32")
    return outputs_of(mpkc, model, INPUTS, model.parent, "--workers", 2, "--sanitize")


@pytest.mark.parametrize("name", ["copy", "integers"])
def test_what_float32_holds_is_exact(found, expected, name):
    np.testing.assert_array_equal(found[name], expected[name])


def test_infinities_and_nans_spread_as_in_float32(found, expected):
    np.testing.assert_allclose(found["unbounded"], expected["unbounded"], atol=5e-6)
    assert {"inf", "-inf", "nan"} <= set(map(str, found["unbounded"].ravel()))


def test_sums_are_within_a_few_roundings(found, expected):
    exact = INPUTS["rows"].astype(np.float64) @ INPUTS["columns"].T
    np.testing.assert_allclose(found["deep"], exact, rtol=6 * ROUNDING)
    np.testing.assert_allclose(found["shallow"], expected["shallow"], atol=2e-6)


def product_of(mpkc, source, folder, *options):
    """network-1.mpk, which multiplied in TF32 when it was made, is x @ y for two workers."""
    x = random(1, 70, 8)
    inputs = {"x": x, "y": np.eye(8, 40, dtype=np.float32)}
    return np.abs(outputs_of(mpkc, source, inputs, folder, *options)["z"][:, :8] / x - 1).max()


def test_a_stored_network_gains_the_accuracy_and_keeps_its_schedule(mpkc, tmp_path):
    assert product_of(mpkc, STORED / "network-1.mpk", tmp_path) == 0
    schedule = ["--schedule", STORED / "network-schedule-1.json"]
    assert product_of(mpkc, STORED / "network-1.mpk", tmp_path, *schedule) == 0


def test_tf32_is_kept_until_another_is_asked_for(mpkc, tmp_path):
    fast, tasks = tmp_path / "fast.mpk", tmp_path / "fast.mlir"
    mpkc("compile", STORED / "network-1.mpk", "--matmul", "tf32", "-o", fast)
    mpkc("compile", fast, "--emit", "task-ir", "-o", tasks)
    for source in (fast, tasks):
        assert 2.0**-13 < product_of(mpkc, source, tmp_path) <= 2.0**-11
    assert mpkc("inspect", fast, "--matmul", "tf32", MPKC_NVRTC="/nowhere").stderr == ""
    assert product_of(mpkc, fast, tmp_path, "--matmul", "f32") == 0
    assert product_of(mpkc, fast, tmp_path, "--precise") == 0


def test_halves_need_no_splitting(mpkc, tmp_path):
    def splits(dtype):
        inputs = {name: INPUTS[name].astype(dtype) for name in ("image", "filters")}
        path = save_model(tmp_path / "conv.onnx", NODES[-1:], inputs)
        return "kSplitsFactors = true" in mpkc("compile", path, "--emit", "cuda", "-o", "-").stdout

    assert (splits(np.float32), splits(np.float16)) == (True, False)


def test_for_a_decoder_f32_is_precise(mpkc, llama):
    def code(*options):
        return mpkc("compile", llama, "--emit", "cuda", "-o", "-", *options).stdout

    assert code("--matmul", "f32") == code("--precise") != code() == code("--matmul", "tf32")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--matmul", "f16"], "'f16', which is not supported"),
        (["--matmul", "bf16"], "'bf16', which is not supported"),
        (["--matmul", "fast"], "expected f32 or tf32"),
        (["--matmul", "tf32", "--precise"], "leave one out"),
    ],
)
def test_other_choices_are_refused(mpkc, model, llama, options, reason):
    for source in (model, llama):
        assert reason in mpkc.refusal("compile", source, "--emit", "cuda", "-o", "-", *options)
