"""The schema and the reader agree. mistakes.json lists changes to the example: `put` replaces the
value `at` a JSON pointer, and without it the key is removed."""

import json
import subprocess
from pathlib import Path

import onnx
import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "models/tiny-decoder.json"
SCHEMA = json.loads((ROOT / "models/graph.schema.json").read_text())
MISTAKES = json.loads(Path(__file__).with_name("mistakes.json").read_text())
CONFIGS = sorted((ROOT / "test/data/checkpoints").glob("*/config.json"))
ONNX_MODELS = sorted((ROOT / "test/data/onnx").glob("*/model.onnx"))
NETWORK = ROOT / "test/data/stored/graph-2.json"
DECODER = ROOT / "test/data/stored/graph-2-decoder.json"
GRAPHS = sorted([*ROOT.glob("models/*.json"), *ROOT.glob("test/data/stored/graph-*.json")])
GRAPHS.remove(ROOT / "models/graph.schema.json")

# Each has a JSON pointer, the value to put there or None to remove the key, and mpkc's message.
NETWORK_MISTAKES = [
    ("/version", 1, 'version: a graph with "inputs" needs version 2'),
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
    ("/nodes/22/frequencies/radians", [], "nodes[22]: expected radians for 16 pairs, found 0"),
]
NEEDS_2 = 'this needs "version": 2'
VERSION_1_MISTAKES = [
    ("/weights/1/formula", "1", f"weights[1]: {NEEDS_2}"),
    ("/nodes/2", {"name": "n0", "op": "positions"}, f"nodes[2]: {NEEDS_2}"),
    (
        "/nodes/2",
        {"name": "n0", "op": "formula", "width": 64, "formula": "1"},
        f"nodes[2]: {NEEDS_2}",
    ),
    ("/nodes/6/frequencies", {"radians": [1] * 16}, f"nodes[6].frequencies.radians: {NEEDS_2}"),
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
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(example_with(mistake)))
    result = emit_graph(build_dir, path)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{path}: {mistake['error']}" in result.stderr


@pytest.mark.parametrize(
    ("example", "at", "value", "error"),
    [
        pytest.param(example, *mistake, id=example.stem + mistake[0])
        for example, mistakes in [
            (NETWORK, NETWORK_MISTAKES),
            (DECODER, DECODER_MISTAKES),
            (EXAMPLE, VERSION_1_MISTAKES),
        ]
        for mistake in mistakes
    ],
)
def test_both_refuse_a_misuse_of_version_2(build_dir, tmp_path, example, at, value, error):
    graph = example_with({"at": at} if value is None else {"at": at, "put": value}, example)
    assert not Draft202012Validator(SCHEMA).is_valid(graph)
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(graph))
    result = emit_graph(build_dir, path, *(["--shape", "count=3"] if example == NETWORK else []))
    assert (result.returncode, result.stdout) == (2, "")
    assert f"{path}: {error}" in result.stderr


@pytest.mark.parametrize("model", [EXAMPLE, DECODER, *CONFIGS], ids=lambda model: model.parent.name)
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
