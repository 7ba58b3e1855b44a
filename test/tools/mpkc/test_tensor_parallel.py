import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
SMALL = ["--workers", 3, "--max-rows", 8, "--precise"]
TWO = [*SMALL, "--tensor-parallel", 2]
SMOLLM2 = json.loads((ROOT / "test/data/smollm2.json").read_text())


@pytest.fixture(scope="module")
def sharded(mpkc, llama, tmp_path_factory):
    path = tmp_path_factory.mktemp("sharded") / "two.mpk"
    mpkc("compile", llama, *TWO, "-o", path)
    return path


@pytest.fixture
def run(sharded, llama, expected):
    return ["run", sharded, "--weights", llama, "--ids", expected["ids"], "-n", 4]


def test_one_artifact_serves_every_rank(mpkc, run, sharded, expected):
    line = mpkc.json(*run, "--sanitize", MPKC_NVRTC="/nowhere")
    assert (line["tokens"], line["launches"]) == (expected["tokens"][:4], 1)
    assert mpkc.json("inspect", sharded)["tensor_parallel"] == 2
    assert mpkc.json("verify", sharded)["verdict"] == "safe"
    assert mpkc.json(*run, "--tensor-parallel", 1)["tokens"] == line["tokens"]


def test_cuda_devices_are_chosen_and_checked(mpkc, run, expected):
    gpus = {"MPK_FAKE_GPUS": "sms=3;sms=3,watchdog=1;sms=3,peers=1;sms=3,peers=0"}
    for device, label in (("auto", "cuda:0,1"), ("cuda:1,0", "cuda:1,0")):
        line = mpkc.json(*run, "--device", device, **gpus)
        assert (line["tokens"], line["device"]) == (expected["tokens"][:4], label)
    for device, status, message in (
        ("cuda:0,2", 1, "no peer atomics on cuda:2"),
        ("cuda:0,3", 1, "no peer access to cuda:3"),
        ("cuda:0,0", 2, "two ranks are on cuda:0"),
        ("cuda:0", 2, "one GPU for each rank"),
        ("cuda:0,", 2, "expected auto, cuda, cuda:N[,N...] or virtual"),
    ):
        assert message in mpkc(*run, "--device", device, status=status, **gpus).stderr
    assert mpkc.json(*run, MPK_FAKE_GPUS="sms=3,peers=0;sms=3;sms=3")["device"] == "cuda:1,2"
    assert "there is only cuda:0" in mpkc(*run, status=1, MPK_FAKE_GPUS="sms=3").stderr


@pytest.mark.full
def test_doctor_tests_linked_gpus_together(mpkc):
    lines = mpkc.lines("doctor", MPK_FAKE_GPUS="sms=2;sms=2")
    assert lines[-2] == {"topic": "peers", "message": "cuda:0,1 can work together"}
    assert (lines[-1]["device"], lines[-1]["passed"]) == ("cuda:0,1", True)


def test_a_text_scores_as_on_one_gpu(mpkc, llama, expected):
    score = ["run", llama, "--ids", expected["ids"], "--score"]
    alone, together = (mpkc.json(*score, *options)["logprobs"] for options in (SMALL, TWO))
    np.testing.assert_allclose(together, alone, rtol=1e-5)


def test_an_event_of_gpu_scope_between_gpus_is_refused(mpkc, llama, expected, tmp_path):
    ir = mpkc("compile", llama, *TWO, "--emit", "task-ir", "-o", "-").stdout
    (tmp_path / "narrow.mlir").write_text("".join(ir.rsplit(" system", 1)))
    schedule = json.loads(mpkc("compile", llama, *TWO, "--emit", "schedule-json", "-o", "-").stdout)
    (tmp_path / "right.json").write_text(json.dumps(schedule))
    schedule["system_events"].pop()
    (tmp_path / "narrow.json").write_text(json.dumps(schedule))
    files = [tmp_path / name for name in ("right.json", "narrow.json", "narrow.mlir")]
    right, *narrow = mpkc.lines("verify", *files, status=1)
    assert right["verdict"] == "safe"
    assert [(line["verdict"], "has GPU scope" in line["message"]) for line in narrow] == [
        ("race", True)
    ] * 2

    run = ["run", llama, "--ids", expected["ids"], "-n", 2, "--schedule"]
    assert mpkc.json(*run, files[0], *TWO)["tokens"] == expected["tokens"][:2]
    assert "has GPU scope" in mpkc(*run, files[1], *TWO, status=1).stderr
    assert "--tensor-parallel is 1" in mpkc.refusal(*run, files[0], *SMALL)


def test_bench_traces_each_rank(mpkc, sharded, tmp_path):
    line = mpkc.json("bench", sharded, "--trace", tmp_path / "trace.json")
    assert (line["timing"], line["tensor_parallel"]) == ("modelled", 2)
    # Five sums of 64 floats and half of 256 logits, with a sector for each signal.
    assert 4 * (5 * 64 + 128) < line["link_bytes"] < 3 * 4 * (5 * 64 + 128)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    sends = [event for event in events if event.get("cat") == "task" and ".send#" in event["name"]]
    assert {event["pid"] for event in sends} == {1, 2}
    assert all(event["dur"] > 2 for event in sends)


def test_a_wrong_call_is_refused(mpkc, llama, sharded):
    compile_ = ["compile", "--emit", "task-ir", "-o", "-", "--tensor-parallel"]
    assert "expected 1 to 8" in mpkc.refusal(*compile_, 16, llama)
    network = [ROOT / "test/data/onnx/resnet-dynamo19/model.onnx", "--shape", "batch_size=1"]
    assert "is for decoders" in mpkc.refusal(*compile_, 2, *network)
    assert "is for one GPU" in mpkc.refusal("bench", sharded, "--baseline")
    assert "no peer atomics" in mpkc("bench", llama, *TWO, "--target", "l4", status=1).stderr


@pytest.mark.parametrize("form", ["artifact", "graph-json", "task-ir"])
def test_a_graph_that_is_sharded_already_is_refused(mpkc, llama, build_dir, tmp_path, form):
    whole, share = tmp_path / "whole.mlir", tmp_path / "share.mlir"
    mpkc("compile", llama, "--emit", "graph-ir", "-o", whole)
    passes = ["--mpk-fuse", "--mpk-shard"]
    subprocess.run([build_dir / "bin/mpk-opt", whole, *passes, "-o", share], check=True)
    message = mpkc.refusal("compile", share, "--emit", form, "-o", tmp_path / "out")
    assert "the graph is sharded already" in message


def test_a_model_that_is_too_large_for_one_gpu_is_told_how_many(mpkc):
    mixtral = ROOT / "models/shapes/mixtral-8x7b.json"
    compile_ = ["compile", mixtral, "--workers", 2, "--emit", "task-ir", "-o", "-"]
    assert "--tensor-parallel 2" in mpkc(*compile_).stderr
    assert mpkc(*compile_, "--tensor-parallel", 2).stderr == ""


def test_the_nccl_example_is_linked(build_dir):
    result = subprocess.run(build_dir / "examples/nccl_rank", capture_output=True, check=False)
    assert (result.returncode, result.stderr[:6]) == (2, b"usage:")


@pytest.mark.full
def test_a_real_checkpoint_gives_transformers_tokens_on_two_gpus(mpkc):
    case = SMOLLM2["cases"][0]
    options = ["--prompt", case["prompt"], "-n", 4, "--sanitize", *TWO]
    assert mpkc.json("run", SMOLLM2["model"], *options)["tokens"] == case["tokens"][:4]
