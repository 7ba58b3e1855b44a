"""The schema and the reader agree. mistakes.json lists changes to the example: `put` replaces the
value `at` a JSON pointer, and without it the key is removed."""

import json
import subprocess
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "models/tiny-decoder.json"
SCHEMA = json.loads((ROOT / "models/graph.schema.json").read_text())
MISTAKES = json.loads(Path(__file__).with_name("mistakes.json").read_text())
CONFIGS = sorted((ROOT / "test/data/checkpoints").glob("*/config.json"))


def emit_graph(build_dir, model):
    command = [build_dir / "bin/mpkc", "compile", model, "--emit", "graph-json", "-o", "-"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def example_with(mistake):
    graph = parent = json.loads(EXAMPLE.read_text())
    *path, last = (int(key) if key.isdigit() else key for key in mistake["at"].split("/")[1:])
    for key in path:
        parent = parent[key]
    if "put" in mistake:
        parent[last] = mistake["put"]
    else:
        del parent[last]
    return graph


def test_schema_accepts_the_example():
    Draft202012Validator.check_schema(SCHEMA)
    Draft202012Validator(SCHEMA).validate(json.loads(EXAMPLE.read_text()))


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


@pytest.mark.parametrize("model", [EXAMPLE, *CONFIGS], ids=lambda model: model.parent.name)
def test_mpkc_writes_what_the_schema_accepts(build_dir, model):
    result = emit_graph(build_dir, model)
    assert result.returncode == 0, result.stderr
    Draft202012Validator(SCHEMA).validate(json.loads(result.stdout))
