"""The compile cache, between processes. test/compiler/api/JitTest.cpp has the rest."""

import json
import subprocess

import pytest


@pytest.fixture
def graph(tmp_path):
    path = tmp_path / "graph.json"
    nodes = [
        {"name": "ids", "op": "tokens"},
        {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
    ]
    header = {"format": "mpk.graph", "version": 1, "context_length": 8}
    weights = [{"name": "table", "dtype": "f32", "shape": [8, 8]}]
    path.write_text(
        json.dumps(header | {"weights": weights, "nodes": nodes, "outputs": {"logits": "x"}})
    )
    return path


def test_processes_share_it_though_one_is_killed(mpkc, graph, tmp_path):
    variables = {"MPKC_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path)}
    outputs = [tmp_path / f"{index}.mpk" for index in range(4)]
    processes = [
        subprocess.Popen(
            [mpkc.program, "compile", graph, "-o", output], env=mpkc.environment | variables
        )
        for output in outputs
    ]
    # Those that are left are then about to store their own.
    assert processes[0].wait() == 0
    processes[1].kill()
    assert [process.wait() for process in processes][2:] == [0, 0]

    (entry,) = (tmp_path / "mpkc").glob("*.kernel")
    stored = entry.stat().st_ino
    mpkc("compile", graph, "-o", outputs[1], **variables)
    assert entry.stat().st_ino == stored
    assert len({output.read_bytes() for output in outputs}) == 1


def test_its_size_can_turn_it_off(mpkc, graph, tmp_path):
    folder = tmp_path / "cache"
    mpkc("inspect", graph, MPKC_CACHE_DIR=str(folder), MPKC_CACHE_SIZE="0")
    assert not folder.exists()
    assert "$MPKC_CACHE_SIZE is 'big'" in mpkc.refusal("inspect", graph, MPKC_CACHE_SIZE="big")
