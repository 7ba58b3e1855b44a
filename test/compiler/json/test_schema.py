"""The schema and the reader agree. mistakes.json lists changes to the example: `put` replaces the
value `at` a JSON pointer, and without it the key is removed."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "models/tiny-decoder.json"
SCHEMA = json.loads((ROOT / "models/graph.schema.json").read_text())
MISTAKES = json.loads(Path(__file__).with_name("mistakes.json").read_text())
CONFIGS = sorted((ROOT / "test/data/checkpoints").glob("*/config.json"))
QUANTIZED = sorted(path.parent for path in ROOT.glob("test/data/quantized/*/config.json"))
ONNX_MODELS = sorted((ROOT / "test/data/onnx").glob("*/model.onnx"))
NETWORK = ROOT / "test/data/stored/graph-2.json"
DECODER = ROOT / "test/data/stored/graph-2-decoder.json"
LAYERS = ROOT / "test/data/stored/graph-2-layers.json"
EXPERTS = ROOT / "test/data/stored/graph-2-experts.json"
REORDERED = ROOT / "test/data/stored/graph-2-reordered.json"
GRAPHS = sorted([*ROOT.glob("models/*.json"), *ROOT.glob("test/data/stored/graph-*.json")])
GRAPHS.remove(ROOT / "models/graph.schema.json")

# Each has a JSON pointer, the value to put there or None to remove the key, and mpkc's message.
NETWORK_MISTAKES = [
    ("/version", 3, "version: version 3 needs a newer mpkc"),
    ("/functions", [], "functions: unknown key"),
    ("/opset", 0, "opset: expected an integer from 1"),
    ("/inputs/0/dtype", "int64", "inputs[0].dtype: expected bf16, f16, f32, f64, bool"),
    ("/inputs/0/shape", [-1], "inputs[0].shape[0]: expected an integer from 0"),
    ("/inputs/0/shape", None, 'inputs[0]: the key "shape" is missing'),
    ("/weights/0/shape", ["count"], "weights[0].shape[0]: expected an integer"),
    ("/weights/0/shape", [1] * 17, "weights[0].shape: a tensor has rank 17"),
    ("/weights/0/formula", "1", "weights[0].formula: unknown key"),
    ("/constants/0/name", "", "constants[0].name: expected a name"),
    ("/constants/0/value", 1, "constants[0].value: unknown key"),
    ("/constants/0/values", 0.5, "constants[0].values: expected an array"),
    ("/constants/0/values", [[0.5]], "constants[0].values[0]: expected a number"),
    ("/constants/0/values", ["Infinity"], "constants[0].values[0]: expected a number"),
    ("/constants/0/dtype", "i32", "constants[0].values[0]: expected an integer"),
    ("/constants/1/values/0", 1, "constants[1].values[0]: expected true or false"),
    ("/nodes/0/op", "gather", "it uses what is not supported:\n  the operator gather, in 'rows'"),
    ("/nodes/0/name", None, 'nodes[0]: the key "name" is missing'),
    ("/nodes/0/name", "", "nodes[0].name: expected a name"),
    ("/nodes/0/axis", 0, "nodes[0].axis: unknown key"),
    ("/nodes/0/inputs", "ids", "nodes[0].inputs: expected an array"),
    ("/nodes/1/attributes/to", "float", "nodes[1].attributes.to: expected bf16"),
    ("/nodes/6/attributes/value/name", "a", "nodes[6].attributes.value.name: unknown key"),
    ("/nodes/7/attributes/perm", ["1"], "nodes[7].attributes.perm[0]: expected a number"),
    ("/nodes/9/shape", ["count"], "nodes[9].shape[0]: expected an integer"),
    ("/nodes/9/dtype", None, 'nodes[9]: the key "dtype" is missing'),
    ("/nodes/9/formula", 1, "nodes[9].formula: expected a string"),
    ("/nodes/9/width", 4, "nodes[9].width: unknown key"),
    ("/outputs", {"logits": "mean"}, "outputs: expected an array"),
    ("/outputs", [], "the graph has no outputs"),
    ("/outputs/1", "pooled", "outputs[1]: expected a name that no other output has"),
    ("/outputs/1/tensor", None, 'outputs[1]: the key "tensor" is missing'),
]
DECODER_MISTAKES = [
    ("/constants", [], "constants: unknown key"),
    ("/weights/0/dtype", "i4", "weights[0].dtype: expected bf16"),
    ("/weights/22/formula", None, 'weights[22]: the key "formula" is missing'),
    ("/nodes/1/width", 1, "nodes[1].width: unknown key"),
    ("/nodes/7/width", None, 'nodes[7]: the key "width" is missing'),
    ("/nodes/7/shape", [128], "nodes[7].shape: unknown key"),
    ("/nodes/22/frequencies/theta", 10, "nodes[22].frequencies: expected radians alone"),
    ("/nodes/22/frequencies/radians", [], "nodes[22].frequencies.radians: expected a number for"),
]
LAYERS_MISTAKES = [
    ("/weights/0/shape", [1] * 17, "weights[0].shape: expected at most 16 dimensions, found 17"),
    ("/nodes/1/scale", 0, "nodes[1]: expected a finite, positive scale"),
    ("/nodes/1/positions", 1, "nodes[1].positions: expected a string"),
    ("/nodes/2/bias", None, 'nodes[2]: the key "bias" is missing'),
    ("/nodes/2/epsilon", 0, "nodes[2]: expected a finite, positive epsilon"),
    ("/nodes/2/unit_offset", True, "nodes[2].unit_offset: unknown key"),
    ("/nodes/3/unit_offset", 1, "nodes[3].unit_offset: expected true or false"),
    ("/nodes/4/frequencies/dimensions", 5, "nodes[4].frequencies: expected an even number of"),
    ("/nodes/4/frequencies/amplitude", 0, "nodes[4].frequencies: expected a finite, positive amp"),
    ("/nodes/4/frequencies/original_context", None, "nodes[4].frequencies: expected long_radians"),
    ("/nodes/4/frequencies/long_radians", None, "nodes[4].frequencies: expected radians alone"),
    ("/nodes/4/frequencies/long_radians", [], "nodes[4].frequencies.long_radians: expected a num"),
    (
        "/nodes/4/frequencies",
        {"theta": 10, "radians": []},
        "nodes[4].frequencies.radians: expected a number for each pair, found none",
    ),
    ("/nodes/6/window", 0, "nodes[6].window: expected an integer from 1"),
    ("/nodes/6/soft_cap", -1, "nodes[6]: expected a finite, positive soft_cap"),
    ("/nodes/7/cap", 1, "nodes[7]: expected a cap with soft_cap, and with no other function"),
    ("/nodes/9/cap", None, "nodes[9]: expected a cap with soft_cap"),
    ("/nodes/9/cap", 0, "nodes[9]: expected a finite, positive cap"),
]
EXPERTS_MISTAKES = [
    ("/weights/18/stack", [], "weights[18]: expected pieces, found none"),
    ("/weights/18/dtype", "i32", "weights[18].dtype: expected bf16, f16 or f32"),
    ("/weights/18/shape", [], "weights[18]: expected a matrix"),
    ("/weights/18/formula", "1", "weights[18].formula: unknown key"),
    ("/weights/18/rows", [0, 1, 1], "weights[18].rows: unknown key"),
    ("/weights/5/quantized/code", "int8", "weights[5].quantized: the scheme awq has no int8"),
    ("/weights/5/quantized/reordered", True, "weights[5].quantized: the scheme awq cannot be"),
    ("/nodes/3/router", None, 'nodes[3]: the key "router" is missing'),
    ("/nodes/3/top_k", 17, "nodes[3]: expected a top_k of at most 4, found 17"),
    ("/nodes/3/normalize", 1, "nodes[3].normalize: expected true or false"),
    ("/nodes/3/function", "soft_cap", "nodes[3]: expected silu, relu, gelu or gelu_tanh"),
]
REORDERED_MISTAKES = [
    ("/weights/5/dtype", "f16", "weights[5].dtype: expected f32 for a quantised matrix"),
    ("/weights/5/shape", [], "weights[5]: expected a matrix"),
    ("/weights/5/formula", "1", "weights[5].formula: unknown key"),
    ("/weights/5/weights", None, 'weights[5]: the key "weights" is missing'),
    ("/weights/5/weights", [], "weights[5].weights: expected 4 tensors"),
    ("/weights/5/quantized", None, 'weights[5]: the key "quantized" is missing'),
    ("/weights/5/quantized/bits", 4, "weights[5].quantized.bits: unknown key"),
    ("/weights/5/quantized/scheme", "gguf", "weights[5].quantized.scheme: expected one of gptq"),
    ("/weights/5/quantized/code", "fp8", "weights[5].quantized: the scheme gptq has no fp8"),
    ("/weights/5/quantized/rows", 0, "weights[5].quantized.rows: expected an integer from 1"),
    ("/weights/5/quantized/depth", None, 'weights[5].quantized: the key "depth" is missing'),
    ("/weights/5/quantized/group_rows", 2, "weights[5].quantized: the scheme gptq has scales for"),
    ("/weights/5/quantized/zeros", 1, "weights[5].quantized.zeros: expected true or false"),
    ("/weights/5/rows", [], "weights[5]: expected rows as [first, run, every]"),
    ("/weights/5/rows", [0, 0, 1], "weights[5]: expected rows as [first, run, every]"),
    ("/weights/5/rows", [2**63 - 1, 1, 1], "weights[5]: expected rows as [first, run, every]"),
]
# These concern how entries fit together, which a schema cannot see.
MISFITS = [
    (LAYERS, "/weights/0/shape", [], "nodes[1].table: expected a vector or a matrix, found a"),
    (LAYERS, "/weights/1/shape", [97, 50], "nodes[1]: expected positions of width 54, found 50"),
    (LAYERS, "/weights/3/shape", [27], "nodes[2]: expected a bias of shape [54], found [27]"),
    (LAYERS, "/nodes/4/frequencies/dimensions", 20, "nodes[4]: expected at most 18 dimensions"),
    (LAYERS, "/nodes/4/frequencies/dimensions", 8, "nodes[4]: expected radians for 4 pairs"),
    (LAYERS, "/nodes/4/frequencies/long_radians", [1], "nodes[4].frequencies: expected long_rad"),
    (EXPERTS, "/weights/18/stack/1", "c", "weights[18]: expected pieces of one type"),
    (EXPERTS, "/weights/18/shape/0", 256, "weights[18]: expected a result of shape [512, 128]"),
    (EXPERTS, "/weights/19/stack/0", "gate_up", 'weights[19].stack[0]: "gate_up" is a stack'),
    (EXPERTS, "/nodes/1/table", "a", 'nodes[1].table: "a" is quantised'),
    (EXPERTS, "/nodes/2/weight", "gate_up", 'nodes[2].weight: "gate_up" is a stack'),
    (EXPERTS, "/nodes/3/gate_up", "a", "nodes[3]: expected a gate_up of shape [512, 128]"),
    (
        REORDERED,
        "/nodes/2",
        {"name": "scores", "op": "formula", "weights": ["head"], "width": 4, "formula": "1"},
        'nodes[2].weights[0]: "head" is quantised',
    ),
    (REORDERED, "/weights/2/shape", [3, 160], "weights[5].weights: the tensor of scales has shape"),
    (REORDERED, "/weights/5/quantized/group", 48, "weights[5].quantized: a group of 48 columns"),
    (REORDERED, "/weights/5/shape/1", 64, "weights[5].shape: expected 96 columns"),
    (REORDERED, "/weights/5/rows", [0, 16, 8], "weights[5]: expected rows as [first, run, every]"),
    (REORDERED, "/weights/5/rows/0", 25, "weights[5]: expected rows among the matrix's 160, found"),
]


def emit_graph(build_dir, model, *options):
    command = [build_dir / "bin/mpkc", "compile", model, "--emit", "graph-json", "-o", "-"]
    return subprocess.run([*command, *options], capture_output=True, text=True, check=False)


def example_with(mistake, example=EXAMPLE):
    graph = parent = json.loads(example.read_text())
    *path, last = (int(key) if key.isdigit() else key for key in mistake["at"].split("/")[1:])
    for key in path:
        parent = parent[key]
    if "put" in mistake:
        parent[last] = mistake["put"]
    else:
        del parent[last]
    return graph


def expect_refusal(build_dir, tmp_path, graph, error, *options):
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(graph))
    result = emit_graph(build_dir, path, *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{path}: {error}" in result.stderr


def test_schema_is_what_the_dialect_gives(tmp_path):
    fresh = tmp_path / "schema.json"
    subprocess.run([sys.executable, ROOT / "tools/graph_schema.py", "--output", fresh], check=True)
    assert json.loads(fresh.read_text()) == SCHEMA, "run tools/graph_schema.py"


@pytest.mark.parametrize("example", [DECODER, LAYERS, EXPERTS], ids=lambda graph: graph.stem)
def test_every_version_is_read_alike(build_dir, tmp_path, example):
    older = tmp_path / "graph.json"
    older.write_text(json.dumps(example_with({"at": "/version", "put": 1}, example)))
    written = json.loads(emit_graph(build_dir, older).stdout)
    assert written["version"] == 2
    assert written["nodes"] == json.loads(emit_graph(build_dir, example).stdout)["nodes"]


def test_schema_is_valid():
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("graph", GRAPHS, ids=lambda graph: graph.stem)
def test_schema_accepts_the_examples(graph):
    Draft202012Validator(SCHEMA).validate(json.loads(graph.read_text()))


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake["at"])
def test_schema_refuses_what_a_schema_can(mistake):
    valid = Draft202012Validator(SCHEMA).is_valid(example_with(mistake))
    assert valid != mistake["schema_refuses"]


# Without its format, mpkc takes a file for a checkpoint's config.
@pytest.mark.parametrize(
    "mistake", [m for m in MISTAKES if m["at"] != "/format"], ids=lambda mistake: mistake["at"]
)
def test_mpkc_refuses_the_mistake(build_dir, tmp_path, mistake):
    expect_refusal(build_dir, tmp_path, example_with(mistake), mistake["error"])


@pytest.mark.parametrize(
    ("example", "at", "value", "error"),
    [
        pytest.param(example, *mistake, id=example.stem + mistake[0])
        for example, mistakes in [
            (NETWORK, NETWORK_MISTAKES),
            (DECODER, DECODER_MISTAKES),
            (LAYERS, LAYERS_MISTAKES),
            (EXPERTS, EXPERTS_MISTAKES),
            (REORDERED, REORDERED_MISTAKES),
        ]
        for mistake in mistakes
    ],
)
def test_both_refuse_a_misused_key(build_dir, tmp_path, example, at, value, error):
    graph = example_with({"at": at} if value is None else {"at": at, "put": value}, example)
    assert not Draft202012Validator(SCHEMA).is_valid(graph)
    options = ["--shape", "count=3"] if example == NETWORK else []
    expect_refusal(build_dir, tmp_path, graph, error, *options)


@pytest.mark.parametrize(("example", "at", "value", "error"), MISFITS, ids=[m[1] for m in MISFITS])
def test_mpkc_refuses_entries_that_do_not_fit(build_dir, tmp_path, example, at, value, error):
    graph = example_with({"at": at, "put": value}, example)
    Draft202012Validator(SCHEMA).validate(graph)
    expect_refusal(build_dir, tmp_path, graph, error)


@pytest.mark.parametrize("at", ["stack", "rows", "quantized.zeros"])
def test_null_does_not_pass_for_an_absent_key(build_dir, tmp_path, at):
    graph = example_with({"at": "/weights/5/" + at.replace(".", "/"), "put": None}, REORDERED)
    assert not Draft202012Validator(SCHEMA).is_valid(graph)
    expect_refusal(build_dir, tmp_path, graph, f"weights[5].{at}: expected a value, found null")


@pytest.mark.parametrize(
    "model",
    [EXAMPLE, DECODER, LAYERS, *CONFIGS, *QUANTIZED],
    ids=lambda model: model.parent.name if model in CONFIGS else model.stem,
)
def test_mpkc_writes_what_the_schema_accepts(build_dir, model):
    result = emit_graph(build_dir, model)
    assert result.returncode == 0, result.stderr
    Draft202012Validator(SCHEMA).validate(json.loads(result.stdout))


@pytest.mark.parametrize("model", ONNX_MODELS, ids=lambda model: model.parent.name)
def test_schema_accepts_what_mpkc_writes_for_onnx(build_dir, model):
    """A model with a KV cache is written as a decoder, and any other as a network."""
    inputs = onnx.load(model).graph.input
    is_decoder = any("past" in port.name for port in inputs)
    dimensions = {d.dim_param for port in inputs for d in port.type.tensor_type.shape.dim} - {""}
    options = [] if is_decoder else [f"--shape={name}=2" for name in sorted(dimensions)]
    result = emit_graph(build_dir, model, *options)
    assert result.returncode == 0, result.stderr
    graph = json.loads(result.stdout)
    assert ("context_length" in graph) == is_decoder
    Draft202012Validator(SCHEMA).validate(graph)
