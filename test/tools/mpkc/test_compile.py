import json
import re
import subprocess

import pytest

OPTIONS = ["--workers", 7, "--precise"]


@pytest.fixture(scope="module")
def mpkc(assembling_mpkc):
    return assembling_mpkc


@pytest.mark.parametrize("form", ["task-ir", "graph-ir", "graph-json"])
def test_every_route_gives_the_same_artifact(mpkc, llama, artifact, tmp_path, form):
    mpkc("compile", llama, *OPTIONS, "--emit", form, "-o", tmp_path / "emitted")
    options = [] if form == "task-ir" else OPTIONS
    mpkc("compile", "emitted", *options, "-o", "again.mpk", cwd=tmp_path, MPKC_CACHE_SIZE="0")
    assert (tmp_path / "again.mpk").read_bytes() == artifact.read_bytes()


def test_a_config_under_any_name_is_enough(mpkc, llama, artifact, tmp_path):
    (tmp_path / "shapes.txt").write_bytes((llama / "config.json").read_bytes())
    facts = mpkc.json("compile", tmp_path / "shapes.txt", *OPTIONS, "-o", tmp_path / "a.mpk")
    assert (tmp_path / "a.mpk").read_bytes() == artifact.read_bytes()
    assert facts["workers"] == 7
    assert facts["tasks"] > facts["events"] > 0
    assert 0 < facts["registers"] <= 128
    assert facts["shared_bytes"] > 0
    assert facts["spill_bytes"] == facts["stack_bytes"] == 0


def test_an_artifact_gives_its_code_without_nvrtc(mpkc, artifact, tmp_path):
    ptx = mpkc("compile", artifact, "--emit", "ptx", "-o", "-", MPKC_NVRTC="/nowhere").stdout
    assert ".target sm_90" in ptx
    assert all(path.startswith("/mpkc/") for path in re.findall(r'\.file\s+\d+ "(.*?)"', ptx))
    mpkc("compile", artifact, "--emit", "cubin", "-o", tmp_path / "k", MPKC_NVRTC="/nowhere")
    assert (tmp_path / "k").read_bytes().startswith(b"\x7fELF")


def test_an_artifact_is_retargeted_from_its_graph(mpkc, artifact):
    ir = mpkc("compile", artifact, "--target", "l4", "--emit", "task-ir", "-o", "-").stdout
    assert "workers 58 max_rows 64 max_context 1024 page_size 16 precise" in ir


def test_code_does_not_grow_with_depth_or_hold_names(mpkc, llama, tmp_path):
    config = json.loads((llama / "config.json").read_text()) | {"num_hidden_layers": 40}
    (tmp_path / "deep.json").write_text(json.dumps(config))
    deep, shallow = (
        mpkc("compile", model, "--emit", "cuda", "-o", "-").stdout
        for model in (tmp_path / "deep.json", llama)
    )
    assert deep == shallow
    assert "proj" not in deep


def test_ir_is_printed_after_each_pass(mpkc, llama):
    log = mpkc("compile", llama, "--mlir-print-ir-after-all", "--emit", "cuda", "-o", "-").stderr
    passes = "fuse start-program select-outputs shard add-states choose-tiles lower-graph"
    passes += " connect place merge-events plan-memory"
    assert re.findall(r"IR Dump After \w+ \(mpk-([a-z-]+)\)", log) == passes.split()


def test_inspect_counts_the_floor(mpkc, artifact):
    facts = mpkc.json("inspect", artifact)
    layer = 2 * 64 + (128 + 64 + 64 + 128) * 64 + 3 * 128 * 64
    assert facts["floor_bytes"] == 2 * (2 * layer + 64 + 256 * 64)
    assert facts["kv_bytes_per_position"] == 2 * 2 * 64 * 4
    assert "modelled" in mpkc("inspect", artifact).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", 133], "h100 takes 1 to 132"),
        (["--workers", "0x10"], "--workers is '0x10'"),
        (["--max-rows", 65], "--max-rows is 65; expected 1 to 64"),
        (["--page-size", 0], "--page-size is '0'"),
        (["--target", "v100"], "there is no target 'v100'"),
        (["--emit", "sass"], "expected one of artifact, graph-json"),
        (["--revision", "main"], "within a hub id"),
        (["--quantize", "int3"], "int4"),
    ],
)
def test_a_wrong_call_leaves_the_output_alone(mpkc, llama, tmp_path, arguments, message):
    (tmp_path / "out").write_text("kept")
    assert message in mpkc.refusal("compile", llama, "-o", tmp_path / "out", *arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "model.safetensors"])
def test_the_model_is_not_overwritten(mpkc, checkpoint, name):
    assert "would destroy" in mpkc.refusal("compile", checkpoint, "-o", checkpoint / name)


def test_a_redirected_descriptor_is_written_not_replaced(mpkc, llama, tmp_path):
    log = tmp_path / "log"
    log.write_text("kept\n")
    with log.open("a") as stream:
        command = [mpkc.program, "compile", llama, "--emit", "graph-json", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=stream, check=True)
    assert log.read_text().startswith("kept\n{")


def test_options_are_checked_where_nothing_is_lowered(mpkc, llama):
    emit = ["compile", llama, "--emit", "graph-json", "-o", "-"]
    assert "--max-rows is 900" in mpkc.refusal(*emit, "--max-rows", 900)


def test_a_context_beyond_the_models_is_announced(mpkc, llama):
    emit = ["compile", llama, "--emit", "cuda", "-o", "-", "--max-context"]
    assert mpkc(*emit, 1024).stderr == ""
    assert "made for 1024" in mpkc(*emit, 1025).stderr


def test_a_schedule_is_not_a_model(mpkc, llama, tmp_path):
    mpkc("compile", llama, "--emit", "schedule-json", "-o", tmp_path / "a.json")
    assert "--schedule" in mpkc.refusal("inspect", tmp_path / "a.json")


def test_lowered_ir_refuses_other_options(mpkc, llama, tmp_path):
    mpkc("compile", llama, "--emit", "task-ir", "-o", tmp_path / "a.mlir")
    assert "already lowered" in mpkc.refusal("inspect", tmp_path / "a.mlir", "--workers", 3)


def test_errors_in_ir_have_their_line(mpkc, tmp_path):
    (tmp_path / "a.mlir").write_text("\ngraph.model context 8 {\n  graph.nothing\n}\n")
    assert "a.mlir:3:3: " in mpkc.refusal("inspect", tmp_path / "a.mlir")


def tuning_file(folder, **choices):
    path = folder / "tuning.json"
    path.write_text(json.dumps({"format": "mpk.tuning", "version": 1, "choices": choices}))
    return path


@pytest.mark.parametrize("ring_kib", [0, 128])
def test_a_tuning_survives_in_task_ir_and_in_an_artifact(mpkc, llama, tmp_path, ring_kib):
    def task_ir(*arguments):
        return mpkc("compile", *arguments, "--emit", "task-ir", "-o", "-").stdout

    tuning = ["--tuning", tuning_file(tmp_path, ring_kib=ring_kib, steps_ahead=2)]
    ir = task_ir(llama, *OPTIONS, *tuning)
    assert f"tuning {{ring_kib = {ring_kib} : i64, steps_ahead = 2 : i64}}" in ir
    assert ("ring_slots" in ir) == (ring_kib != 0)
    (tmp_path / "a.mlir").write_text(ir)
    facts = mpkc.json("compile", tmp_path / "a.mlir", "-o", tmp_path / "a.mpk")
    assert facts["loads"] == ("ring" if ring_kib else "direct")
    assert task_ir(tmp_path / "a.mpk") == ir
    retargeted = ["--target", "a100", "--precise"]
    assert task_ir(tmp_path / "a.mpk", *retargeted) == task_ir(llama, *retargeted, *tuning)

    # Another file replaces all of the choices.
    other = ["--tuning", tuning_file(tmp_path, ring_kib=128 - ring_kib)]
    assert task_ir(tmp_path / "a.mpk", *other) == task_ir(llama, *OPTIONS, *other)
    assert "already lowered" in mpkc.refusal("inspect", tmp_path / "a.mlir", *other)


def test_a_bad_tuning_file_is_named(mpkc, llama, tmp_path):
    inspect = ["inspect", llama, "--tuning"]
    message = mpkc.refusal(*inspect, tuning_file(tmp_path, ring_kib=7))
    assert "tuning.json: choices.ring_kib: 'ring_kib' is 7; expected one of 0, " in message
    assert "config.json" in mpkc.refusal(*inspect, llama / "config.json")
    assert "absent.json" in mpkc.refusal(*inspect, tmp_path / "absent.json")
    misplaced = tuning_file(tmp_path)
    misplaced.write_text(json.dumps(json.loads(misplaced.read_text()) | {"ring_kib": 0}))
    assert "ring_kib" in mpkc.refusal(*inspect, misplaced)


def test_a_tuning_file_is_not_overwritten(mpkc, llama, tmp_path):
    file = tuning_file(tmp_path, ring_kib=0)
    assert "would destroy" in mpkc.refusal("compile", llama, "--tuning", file, "-o", file)
