import json
import re

import pytest


@pytest.fixture
def emitted(mpkc, artifact, tmp_path):
    def emit(form, name):
        mpkc("compile", artifact, "--emit", form, "-o", tmp_path / name)
        return tmp_path / name

    return emit


def test_every_form_of_a_compiled_model_is_safe(mpkc, artifact, emitted):
    files = [artifact, emitted("task-ir", "a.mlir"), emitted("schedule-json", "a.json")]
    assert mpkc.lines("verify", *files) == [
        {"file": str(file), "verdict": "safe", "message": ""} for file in files
    ]


def test_the_status_is_the_highest(mpkc, artifact, emitted, tmp_path):
    path = emitted("schedule-json", "a.json")
    schedule = json.loads(path.read_text())
    next(task for task in schedule["tasks"] if task["waits"])["waits"][0]["count"] += 1
    path.write_text(json.dumps(schedule))
    assert "a.json: deadlock: " in mpkc("verify", path, artifact, status=1).stdout

    (tmp_path / "cut.mpk").write_bytes(artifact.read_bytes()[:-1])
    files = [tmp_path / "cut.mpk", path, tmp_path / "absent", emitted("graph-ir", "graph.mlir")]
    verdicts = [line["verdict"] for line in mpkc.lines("verify", *files, status=2)]
    assert verdicts == ["malformed", "deadlock", "malformed", "malformed"]


def test_a_gap_that_regions_cannot_show_is_found(mpkc, emitted):
    path = emitted("task-ir", "a.mlir")
    path.write_text(path.read_text().replace(".merge[0:1, 0:8]", ".merge[0:1, 0:7]", 1))
    line = mpkc.json("verify", path, status=1)
    assert line["verdict"] == "uninitialized"
    assert line["message"] == "no task of 'attention.0.merge' computes [0, 7]"


def test_unsafe_ir_is_never_compiled(mpkc, emitted, tmp_path):
    path = emitted("task-ir", "a.mlir")
    path.write_text(re.sub(r" waits\(.*?\)", "", path.read_text(), count=1))
    assert mpkc.json("verify", path, status=1)["verdict"] == "race"
    for form in ("artifact", "cuda", "ptx"):
        result = mpkc("compile", path, "--emit", form, "-o", tmp_path / "out", status=1)
        assert "a.mlir: the schedule is not safe: race" in result.stderr
        assert not (tmp_path / "out").exists()
