"""Version 2 of the JSON graph: networks, formulas, and what it adds to decoders."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx_support import ROOT, mismatch, outputs_of
from safetensors.numpy import save_file

EDGES, K_MEANS = ROOT / "models/edge-detector.json", ROOT / "models/k-means.json"
STORED_DECODER = ROOT / "test/data/stored/graph-2-decoder.json"
CHECKED = ["--precise", "--sanitize", "--workers", 3]
EMIT = ["--emit", "graph-json", "-o", "-"]
DTYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int64": "i64", "int8": "i8"}


def random(seed, *shape, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def declare(arrays):
    return [
        {"name": name, "dtype": DTYPES[array.dtype.name], "shape": array.shape}
        for name, array in arrays.items()
    ]


def node(name, op, *inputs, **keys):
    return {"name": name, "op": op, "inputs": inputs, **keys}


def formula(name, text, *inputs, dtype="f32", shape=()):
    return node(name, "formula", *inputs, dtype=dtype, shape=shape, formula=text)


def assert_close(found, expected):
    assert sorted(found) == sorted(expected)
    problems = {name: mismatch(found[name], array, 2e-5, 2e-5) for name, array in expected.items()}
    assert {name: problem for name, problem in problems.items() if problem} == {}


@pytest.fixture
def save(tmp_path):
    def write(**keys):
        path = tmp_path / "graph.json"
        path.write_text(json.dumps({"format": "mpk.graph", "version": 2, **keys}))
        return path

    return write


@pytest.fixture
def save_weights(tmp_path):
    def write(arrays):
        save_file(arrays, tmp_path / "model.safetensors")
        return ["--weights", tmp_path / "model.safetensors"]

    return write


@pytest.fixture
def run(mpkc, tmp_path):
    return lambda model, inputs, *more: outputs_of(mpkc, model, inputs, tmp_path, *CHECKED, *more)


@pytest.fixture
def emit(mpkc, tmp_path):
    def write(model, *options):
        path = tmp_path / "emitted.json"
        path.write_text(mpkc("compile", model, *EMIT, *options).stdout)
        return path

    return write


@pytest.fixture
def generate(mpkc, tmp_path):
    def tokens_and_logits(model, ids, count, *options):
        request = ["--ids", ",".join(map(str, ids)), "-n", count, "--logits", tmp_path / "l.npy"]
        tokens = mpkc.json("run", model, *request, *CHECKED, *options)["tokens"]
        return tokens, np.load(tmp_path / "l.npy")

    return tokens_and_logits


def correlate(images, kernel):
    return (sliding_window_view(images, kernel.shape, axis=(2, 3)) * kernel).sum(axis=(4, 5))


def edges_of(image):
    bell = np.exp(-(np.arange(-2, 3) ** 2) / 2)
    padded = np.pad(image, [(0, 0), (0, 0), (3, 3), (3, 3)], mode="edge")
    blurred = correlate(padded, np.outer(bell, bell) / bell.sum() ** 2)
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    return {"edges": np.hypot(correlate(blurred, sobel), correlate(blurred, sobel.T)).astype("f")}


def k_means_step(points, centres):
    labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
    moved = [points[labels == k].mean(axis=0) if k in labels else c for k, c in enumerate(centres)]
    return {"labels": labels, "new_centres": np.array(moved)}


IMAGE = {"image": random(0, 2, 1, 13, 18)}
# No point is nearest to the last centre.
POINTS = {
    "points": random(1, 70, 3),
    "centres": np.vstack([random(2, 4, 3), [[50] * 3]], dtype="f"),
}
EXAMPLES = [
    pytest.param(EDGES, IMAGE, edges_of, ["batch=2", "height=13", "width=18"], id="edges"),
    pytest.param(K_MEANS, POINTS, k_means_step, ["n=70", "d=3", "k=5"], id="k-means"),
]


@pytest.mark.parametrize(("model", "inputs", "reference", "sizes"), EXAMPLES)
def test_an_example_matches_numpy_before_and_after_writing(
    run, emit, model, inputs, reference, sizes
):
    assert_close(run(model, inputs), reference(**inputs))
    written = emit(model, *(word for size in sizes for word in ("--shape", size)))
    text = written.read_text()
    assert {each["op"] for each in json.loads(text)["nodes"]} == {"formula"}
    assert_close(run(written, inputs), reference(**inputs))
    assert emit(written).read_text() == text


def test_symbolic_dimensions_follow_the_input(run):
    image = random(3, 1, 1, 1, 7)
    assert_close(run(EDGES, {"image": image}), edges_of(image))


def test_an_open_dimension_is_asked_for(mpkc):
    message = mpkc.refusal("compile", EDGES, "--shape", "batch=1", *EMIT)
    assert "--shape height=N --shape width=N" in message


def test_an_input_can_be_fixed_as_a_constant(run, tmp_path):
    np.save(tmp_path / "centres.npy", POINTS["centres"])
    fixed = ["--constant", f"centres={tmp_path / 'centres.npy'}"]
    assert_close(run(K_MEANS, {"points": POINTS["points"]}, *fixed), k_means_step(**POINTS))


def test_weights_bind_from_safetensors(mpkc, save, save_weights, run, emit):
    x, w, b = random(0, 5, 24), random(1, 10, 24, dtype=ml_dtypes.bfloat16), random(2, 10)
    nodes = [
        node("wide", "Cast", "w", attributes={"to": "f32"}),
        node("scores", "Gemm", "x", "wide", "b", attributes={"transB": 1}),
        node("odds", "Softmax", "scores"),
    ]
    weights = declare({"w": w, "b": b})
    model = save(inputs=declare({"x": x}), weights=weights, nodes=nodes, outputs=["odds"])
    options = save_weights({"w": w, "b": b, "unused": x})
    odds = np.exp(x @ w.astype("f").T + b)
    expected = {"odds": odds / odds.sum(axis=1, keepdims=True)}
    assert_close(run(model, {"x": x}, *options), expected)
    assert_close(run(emit(model), {"x": x}, *options), expected)

    for stored, place in [
        ({"w": w}, "weights[1].name"),
        ({"w": w.astype("f"), "b": b}, "weights[0].dtype"),
        ({"w": w, "b": b[:9]}, "weights[1].shape"),
    ]:
        assert f"{model}: {place}: " in mpkc.refusal("compile", model, *save_weights(stored), *EMIT)


def test_a_network_may_list_its_nodes_in_any_order(save, run):
    inputs = {"x": random(0, 6)}
    nodes = [node("b", "Exp", "a"), node("a", "Neg", "x")]
    model = save(inputs=declare(inputs), nodes=nodes, outputs=["b"])
    assert_close(run(model, inputs), {"b": np.exp(-inputs["x"])})


def test_the_documented_formulas(save, run):
    a, b, picks = random(0, 4, 8), random(1, 8, 3), np.array([3, -1, 0])
    powers = np.exp(a - a.max(axis=1, keepdims=True))
    cases = {
        "Transpose": (["a"], a.T),
        "Matrix product": (["a", "b"], a @ b),
        "Lower triangle": (["a"], np.tril(a)),
        "Difference from the left neighbour": (["a"], np.diff(a, prepend=a[:, :1])),
        "Rows chosen by `x1`": (["a", "picks"], a[picks]),
        "Running sum of each row": (["a"], a.cumsum(axis=1)),
        "Softmax of each row": (["a"], powers / powers.sum(axis=1, keepdims=True)),
    }
    page = (ROOT / "docs/json-graph.md").read_text()
    rows = re.findall(r"^\| (.+) \| `(\[.*\])` \| `(.+)` \|$", page, re.MULTILINE)
    nodes = [formula(name, text, *cases[name][0], shape=json.loads(s)) for name, s, text in rows]
    inputs = {"a": a, "b": b, "picks": picks}
    model = save(inputs=declare(inputs), nodes=nodes, outputs=list(cases))
    assert_close(run(model, inputs), {name: array for name, (_, array) in cases.items()})


def test_formulas_at_the_edges_of_their_types(save, run):
    inputs = {"n": np.array([-7, 0, 100], np.int8), "r": np.array([-2.5, np.nan, 1e10], "f")}
    cases = [
        ("x0[i0] / 2", "i8", np.int8([-3, 0, 50])),
        ("x0[i0] % 4", "i8", np.int8([-3, 0, 0])),
        ("100 / x0[i0]", "i8", np.int8([-14, 0, 1])),
        ("x0[i0] * 2", "i64", np.int64([-14, 0, -56])),
        ("shr(x0[i0], 9)", "i8", np.int8([-1, 0, 0])),
        ("shl(x0[i0], 8)", "i8", np.int8([0, 0, 0])),
        ("x1[i0]", "i32", np.int32([-2, 0, 10**10 % 2**32])),
        ("x1[2 * (i0 % 2)] * 1e20", "i64", np.int64([-(2**63), 2**63 - 1, -(2**63)])),
        ("max(x1[i0], 0)", "f32", np.float32([0, np.nan, 1e10])),
        ("rint(x1[i0])", "f32", np.float32([-2, np.nan, 1e10])),
        ("xor(eq(x1[i0], x1[i0]), true)", "bool", np.array([False, True, False])),
        ("x0[i0 * 5 - 4]", "i8", np.int8([-7, 0, 100])),
        ("k = index(3); product(k, i64(x0[k]) + i0)", "i64", np.int64([0, -606, -1020])),
    ]
    nodes = [formula(text, text, "n", "r", dtype=dtype, shape=[3]) for text, dtype, _ in cases]
    expected = {text: array for text, _, array in cases}
    model = save(inputs=declare(inputs), nodes=nodes, outputs=list(expected))
    assert_close(run(model, inputs), expected)


def test_nan_becomes_zero_in_64_bits(save, run):
    inputs = {"x": np.float32([np.nan])}
    nodes = [formula(dtype, "x0[0]", "x", dtype=dtype) for dtype in ("i64", "u64")]
    model = save(inputs=declare(inputs), nodes=nodes, outputs=["i64", "u64"])
    assert_close(run(model, inputs), {"i64": np.int64(0), "u64": np.uint64(0)})


def test_a_checked_index_outside_its_axis_fails_the_run(mpkc, save, tmp_path):
    picks = np.array([0, 3, 1])
    np.save(tmp_path / "picks.npy", picks)
    nodes = [formula("y", "x0[checked(x0[i0], 3)]", "picks", shape=[3])]
    model = save(inputs=declare({"picks": picks}), nodes=nodes, outputs=["y"])
    options = ["--input", f"picks={tmp_path / 'picks.npy'}", "--output-dir", tmp_path / "out"]
    assert "outside" in mpkc.refusal("run", model, *options, *CHECKED)


@pytest.fixture
def refusal(mpkc, save):
    def message(*nodes):
        inputs = declare({"x": random(0, 4, 8), "y": random(0, 3), "h": random(0, 4, dtype="e")})
        model = save(inputs=inputs, nodes=[node("a", "Relu", "x"), *nodes], outputs=["b"])
        return mpkc.refusal("compile", model, *EMIT).split(f"{model}: ")[1]

    return message


@pytest.mark.parametrize(
    ("nodes", "error"),
    [
        ([node("b", "Neg", "c"), node("c", "Neg", "b")], "it is in a cycle"),
        ([node("b", "Neg", "b")], "it is in a cycle"),
        ([node("b", "Neg", "z")], "its input 'z' is no input, weight, constant or result"),
        ([node("b", "Add", "a", "y")], "the shapes [4, 8] and [3] do not broadcast"),
        ([node("b", "Softmax", "a", attributes={"axes": 1})], "axes"),
    ],
)
def test_a_fault_names_its_node(refusal, nodes, error):
    message = refusal(*nodes)
    assert message.startswith(f"nodes[1] 'b' ({nodes[0]['op']}): ")
    assert error in message


def test_unsupported_operators_are_listed_at_once(refusal):
    message = refusal(
        node("b", "Sharpen", "a"), node("c", "com.microsoft.Blur", "a"), node("d", "Sharpen", "c")
    )
    assert "the operator Sharpen, in 'b', 'd'" in message
    assert "the operator com.microsoft.Blur, in 'c'" in message


@pytest.mark.parametrize(
    ("text", "column", "error"),
    [
        ("x0[i0, 0] +", 12, "expected a number or a name"),
        ("x0[i0, 0] 2", 11, "expected the end"),
        ("x0[i0]", 7, "expected 2 indices, found 1"),
        ("x0[i0, i1]", 10, "'i1' is not an axis of the result"),
        ("x0[i0, 0.5]", 12, "expected an index of type i64, found f32"),
        ("x0[i0, 0] + i0", 15, "add needs operands of one type, found f32 and i64"),
        ("x1[i0] * x1[i0]", 16, "mul does not take f16"),
        ("relu(x0[i0, 0])", 16, "there is no function 'relu'"),
        ("sum(i0, x0[i0, 0])", 19, "a reduction's first operand must be defined as index(N)"),
        ("k = index(8); x0[i0, k]", 24, "an index(8) is used outside its reduction"),
        ("t = 1; t = 2; t", 13, "'t' is already defined"),
        pytest.param("(" * 200 + "1" + ")" * 200, 201, "it is nested more than 200", id="deep"),
        pytest.param("1" + "+1" * 2049, 4099, "a formula has at most 2048 operators", id="long"),
    ],
)
def test_a_wrong_formula_is_refused_with_its_column(refusal, text, column, error):
    message = refusal(formula("b", text, "a", "h", shape=[4]))
    assert message.startswith(f"nodes[1] 'b' (formula): at column {column} of the formula: {error}")


WIDTH, VOCABULARY = 32, 48
DECODER_WEIGHTS = {
    "table": random(0, VOCABULARY, WIDTH),
    "places": random(1, 16, WIDTH, dtype=np.float16),
    "packed": np.random.default_rng(2).integers(-127, 128, (WIDTH, VOCABULARY), np.int8),
}


@pytest.fixture
def decoder(save):
    """Learned positions, a mean that is taken away, and a head that is stored as int8."""

    def write(mean="k = index(32); sum(k, x0[i0, k] / 32)", of="placed"):
        head = {"name": "head", "dtype": "f32", "shape": [VOCABULARY, WIDTH], "weights": ["packed"]}
        place = "x0[i0, i1] + f32(x2[i64(x1[i0, 0]), i1])"
        nodes = [
            {"name": "ids", "op": "tokens"},
            {"name": "at", "op": "positions"},
            {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
            node("placed", "formula", "x", "at", weights=["places"], width=WIDTH, formula=place),
            node("mean", "formula", of, width=1, formula=mean),
            node("y", "formula", "placed", "mean", width=WIDTH, formula="x0[i0, i1] - x1[i0, 0]"),
            {"name": "scores", "op": "linear", "input": "y", "weight": "head"},
        ]
        weights = [*declare(DECODER_WEIGHTS), head | {"formula": "f32(x0[i1, i0]) / 128"}]
        return save(context_length=16, weights=weights, nodes=nodes, outputs={"logits": "scores"})

    return write


def test_a_decoder_with_formulas_matches_numpy(decoder, save_weights, generate, emit):
    table, places, packed = DECODER_WEIGHTS.values()
    prompt, options = [5, 40, 7, 7, 21], [*save_weights(DECODER_WEIGHTS), "--prefill-chunk", 3]
    for model in decoder(), emit(decoder()):
        tokens, logits = generate(model, prompt, 4, *options)
        ids = prompt + tokens[:-1]
        placed = table[ids] + places[: len(ids)]
        scores = ((placed - placed.mean(axis=1, keepdims=True)) @ packed / 128)[len(prompt) - 1 :]
        assert_close({"logits": logits}, {"logits": scores})
        assert tokens == scores.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    ("change", "place", "error"),
    [
        ({"of": "y"}, "inputs[0]", 'unknown node "y"; a node must be listed before'),
        ({"of": "ids"}, "inputs[0]", "expected a node with rows of numbers"),
        ({"mean": "x0[i0, 0] *"}, "formula", "at column 12 of the formula"),
        ({"mean": "x0[i0 - 1, 0]"}, "formula", "it uses the number of its row"),
        ({"mean": "x0[0, 0]"}, "formula", "only attention can"),
        ({"mean": "x0[i0, 0] + f32(i0)"}, "formula", "use the positions"),
        ({"mean": "k = index(32); sum(k, x0[i0, k]) / 32"}, "formula", "a node of its own"),
    ],
)
def test_a_fault_in_a_decoder_names_its_key(mpkc, decoder, change, place, error):
    model = decoder(**change)
    message = mpkc.refusal("compile", model, *EMIT)
    assert f"{model}: nodes[4].{place}: " in message
    assert error in message


@pytest.mark.parametrize(
    ("entries", "change", "error"),
    [
        ("weights", {"shape": [1, 2, 3]}, "weights[3]: expected a vector or a matrix"),
        ("nodes", {"weight": "packed"}, "nodes[6].weight: expected a weight of bf16, f16 or f32"),
    ],
)
def test_a_weight_that_no_task_can_take_is_refused(mpkc, decoder, entries, change, error):
    model = decoder()
    graph = json.loads(model.read_text())
    graph[entries][-1] |= change
    model.write_text(json.dumps(graph))
    assert error in mpkc.refusal("compile", model, *EMIT)


def test_a_llama_spelled_in_formulas_matches_transformers(generate, emit, llama, expected):
    written = emit(STORED_DECODER)
    text = written.read_text()
    assert json.loads(text)["version"] == 2
    assert emit(written).read_text() == text
    _, logits = generate(written, expected["prompt"], 2, "--weights", llama)
    reference = np.load(llama / "logits.npy")[:2]
    assert np.linalg.norm(logits - reference) / np.linalg.norm(reference) < 1e-4


def test_the_newest_version_is_written(save, emit):
    graph = json.loads((ROOT / "models/tiny-decoder.json").read_text())
    assert json.loads(emit(save(**graph | {"version": 1})).read_text())["version"] == 2
