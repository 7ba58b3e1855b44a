"""The examples of docs/extending.md, built into mpkc and run."""

import json
import os
import subprocess

import numpy as np
import pytest
from walkthrough import ROOT, Variant, changed_files

# These expand the lists of ops and of kinds.
READERS = ["ir/graph/Graph.cpp", "passes/task/Lowering.cpp", "runtime/tasks/Kinds.cpp"]
LLAMA = ROOT / "test/data/checkpoints/llama"


@pytest.fixture(scope="module")
def mpkc(build_dir, tmp_path_factory):
    files = changed_files((ROOT / "docs/extending.md").read_text())
    program = Variant(files, build_dir, tmp_path_factory.mktemp("extended")).link(READERS)

    def run(*arguments):
        environment = os.environ | {"MPKC_CACHE_SIZE": "0"}
        command = [program, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, env=environment, check=False)
        assert result.returncode == 0, result.stderr.decode()

    return run


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def test_the_family_imports(mpkc, tmp_path):
    config = {"model_type": "starcoder2", "num_hidden_layers": 1, "sliding_window": 7}
    output = tmp_path / "graph.json"
    mpkc("compile", write_json(tmp_path / "config.json", config), "--emit=graph-json", "-o", output)
    graph = json.loads(output.read_text())
    shapes = {weight["name"]: weight["shape"] for weight in graph["weights"]}
    assert shapes["model.layers.0.mlp.c_fc.weight"] == [12288, 3072]
    assert shapes["model.layers.0.self_attn.k_proj.bias"] == [256]
    assert shapes["model.norm.bias"] == [3072]
    assert [node["window"] for node in graph["nodes"] if node["op"] == "attention"] == [7]


def test_the_onnx_operator_runs(mpkc, tmp_path):
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "lengths.npy", np.array([4, 1, 2], np.int64))
    graph = {
        "format": "mpk.graph",
        "version": 2,
        "inputs": [
            {"name": "x", "dtype": "f32", "shape": [4, 3]},
            {"name": "lengths", "dtype": "i64", "shape": [3]},
        ],
        "nodes": [{"name": "y", "op": "ReverseSequence", "inputs": ["x", "lengths"]}],
        "outputs": ["y"],
    }
    inputs = [f"--input={name}={tmp_path / name}.npy" for name in ("x", "lengths")]
    model = write_json(tmp_path / "graph.json", graph)
    mpkc("run", model, *inputs, "--output-dir", tmp_path, "--device=virtual", "--workers=2")
    assert np.load(tmp_path / "y.npy").tolist() == [[9, 1, 5], [6, 4, 2], [3, 7, 8], [0, 10, 11]]


def test_the_op_and_its_task_take_four_files():
    page = (ROOT / "docs/extending.md").read_text()
    assert len(changed_files(page[page.index("## A task kind") :])) == 4


def test_the_op_and_its_task_run_from_an_artifact(mpkc, tmp_path):
    table = "model.embed_tokens.weight"
    graph = {
        "format": "mpk.graph",
        "version": 2,
        "context_length": 16,
        "weights": [{"name": table, "dtype": "bf16", "shape": [256, 64]}],
        "nodes": [
            {"name": "ids", "op": "tokens"},
            {"name": "plain", "op": "embedding", "tokens": "ids", "table": table},
            {"name": "clipped", "op": "clip", "input": "plain", "bound": 0.5},
        ],
    }

    def logits_of(node):
        model = write_json(tmp_path / "graph.json", graph | {"outputs": {"logits": node}})
        artifact, logits = tmp_path / "model.mpk", tmp_path / "logits.npy"
        mpkc("compile", model, "--target=h100", "--workers=2", "-o", artifact)
        # Other options make it compile the graph that the artifact holds.
        run = ["run", artifact, "--workers=3", "--weights", LLAMA, "--ids=3,7", "-n", 1]
        mpkc(*run, "--device=virtual", "--sanitize", "--logits", logits)
        return np.load(logits)

    plain = logits_of("plain")
    assert plain.min() < -0.5 and plain.max() > 0.5
    np.testing.assert_array_equal(logits_of("clipped"), plain.clip(-0.5, 0.5))
