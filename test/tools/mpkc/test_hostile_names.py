"""Names from a model stay text in CUDA source, IR, traces and the names of output files."""

import json

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnx_graphs import declare, make_model
from onnx_support import file_name

X = np.linspace(-1, 1, 16, dtype=np.float32)
# Protobuf writes only UTF-8, so a test puts other bytes in place of this.
BYTES = "@@"
HOSTILE = ["\"'; #error\n#error\r\n*/ %s{0}</b>\\", "/../../é", f"\0{BYTES}"]
# As mpkc spells them.
SPELLED = [*HOSTILE[:-1], r"\x00\xFF\xC3"]


def write(path, names=HOSTILE):
    """Each name is in that of an input, a weight, a node, its result and an output."""
    inputs = [declare(f"in{name}", X) for name in names]
    weights = [numpy_helper.from_array(X, f"weight{name}") for name in names]
    last = "sum"
    nodes = [helper.make_node("Sum", [each.name for each in inputs + weights], [last])]
    for name in names:
        nodes.append(helper.make_node("Softmax", [last], [f"inner{name}"], f"node{name}"))
        last = f"inner{name}"
    nodes += [helper.make_node("Neg", [last], [f"out{name}"]) for name in names]
    model = make_model(nodes, inputs, [declare(f"out{name}", X) for name in names], weights)
    path.write_bytes(model.SerializeToString().replace(BYTES.encode(), b"\xff\xc3"))
    return path


def test_no_name_changes_the_source(mpkc, tmp_path):
    def source_of(names):
        model = write(tmp_path / "model.onnx", names)
        return mpkc("compile", model, "--emit", "cuda", "-o", "-").stdout

    assert source_of(HOSTILE) == source_of("abc")


@pytest.mark.parametrize(
    ("form", "suffix"), [("graph-json", "json"), ("graph-ir", "mlir"), ("task-ir", "mlir")]
)
def test_what_is_emitted_reads_back(mpkc, tmp_path, form, suffix):
    model, emitted = write(tmp_path / "model.onnx"), tmp_path / f"emitted.{suffix}"
    mpkc("compile", model, "--emit", form, "-o", emitted)
    first, second = (mpkc("compile", m, "--emit", "cuda", "-o", "-") for m in (model, emitted))
    assert first.stdout == second.stdout


def test_a_run_keeps_to_its_folder_and_traces_valid_json(mpkc, tmp_path):
    model = write(tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", X)
    inputs = [word for name in SPELLED for word in ("--input", f"in{name}={tmp_path}/x.npy")]
    folder, trace = tmp_path / "a/b/outputs", tmp_path / "trace.json"
    line = mpkc.json(
        "run", model, *inputs, "--workers", 2, "--output-dir", folder, "--trace", trace
    )

    outputs = {f"out{name}": folder / file_name(f"out{name}") for name in SPELLED}
    assert line["outputs"] == {name: str(path) for name, path in outputs.items()}
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {model, tmp_path / "x.npy", trace, *outputs.values()}

    events = json.loads(trace.read_bytes().decode("utf-8"))["traceEvents"]
    names = "".join(event["name"] for event in events)
    assert [name for name in SPELLED if f"out{name}" not in names] == []


@pytest.mark.parametrize("place", ["inputs", "weights", "outputs"])
def test_a_json_graph_cannot_bind_a_name_with_a_nul(mpkc, tmp_path, place):
    tensor = {"dtype": "f32", "shape": [2]}
    graph = {"format": "mpk.graph", "version": 2, "nodes": []}
    graph["inputs"], graph["weights"] = [{"name": "x", **tensor}], [{"name": "w", **tensor}]
    graph["outputs"] = [{"name": "y", "tensor": "x"}]
    graph[place].append(graph[place][0] | {"name": "a\0b"})
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    assert "expected no NUL" in mpkc.refusal("compile", tmp_path / "graph.json", "-o", "-")
