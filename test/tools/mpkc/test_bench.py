"""mpkc bench and --trace, on the timed virtual GPU and on the CUDA back end."""

import itertools
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
CARD = {"MPK_FAKE_GPUS": "arch=90,sms=8"}
ACTIVITIES = ["streaming_us", "waiting_us", "computing_us"]


def test_the_model_says_so_and_repeats_itself(mpkc, artifact):
    command = ["bench", artifact, "--context", 40, "--baseline"]
    line = mpkc.json(*command)
    assert line == mpkc.json(*command, "--sanitize")
    assert (line["timing"], line["weights"]) == ("modelled", "synthetic")
    assert (line["step_from"], line["dram_bytes_from"]) == ("token loop", "execution")
    assert 0 < line["floor_us"] < line["step_us"]
    assert line["baseline_step_us"] > line["floor_us"]
    assert line["dram_bytes"] >= line["floor_bytes"]
    assert line["dependency_points_per_layer"] == 5
    text = mpkc(*command).stdout
    assert f"{line['step_us']:.1f} us (modelled)" in text
    assert "measured" not in text
    assert line["model_error"] in text
    assert (line["borrowed_from"], line["borrowed_figures"]) == (None, [])
    assert "layers_timed" not in line and "experts_used" not in line


def test_the_floor_has_the_weights_and_each_sequence_s_cache(mpkc, artifact, llama):
    facts = mpkc.json("inspect", artifact)
    line = mpkc.json("bench", artifact, "--weights", llama, "--context", 33, "--batch", 3)
    assert line["floor_bytes"] == facts["floor_bytes"] + 3 * 33 * facts["kv_bytes_per_position"]
    assert line["floor_us"] == pytest.approx(line["floor_bytes"] / 3190e3)
    assert (line["weights"], line["step_from"]) == ("given", "token loop")


def test_a_prompt_takes_a_step_for_each_chunk_and_not_for_each_token(mpkc, artifact):
    line = mpkc.json("bench", artifact, "--context", 70, "--prefill")
    assert 2 * line["step_us"] < line["prefill_us"] < 35 * line["step_us"]
    assert line["floor_us"] / 2 < line["prefill_floor_us"] < line["prefill_us"]
    assert "lower --context" in mpkc.refusal("bench", artifact, "--context", 1024, "--prefill")
    one, two = mpkc.lines("bench", artifact, "--context", 20, "--batch", "1,2", "--prefill")
    assert one["prefill_us"] == two["prefill_us"]


@pytest.mark.parametrize("context", [1, 1024])
def test_both_ends_of_the_context(mpkc, artifact, context):
    line = mpkc.json("bench", artifact, "--context", context, "--baseline")
    assert (line["context"], line["step_from"]) == (context, "token loop")
    assert line["step_us"] > 0


def test_lists_give_each_pair_what_it_gets_alone(mpkc, artifact, tmp_path):
    lists = ["--batch", "2,1", "--context", "9,40"]
    lines = mpkc.lines("bench", artifact, *lists)
    pairs = [(line["batch"], line["context"]) for line in lines]
    assert pairs == [(2, 9), (2, 40), (1, 9), (1, 40)]
    assert lines[-1] == mpkc.json("bench", artifact, "--context", 40)
    reports = mpkc("bench", artifact, "--context", "9,40").stdout.split("\n\n")
    assert reports[1] == mpkc("bench", artifact, "--context", 40).stdout
    for command in [["tune", "-o", "t.json"], ["inspect", "--html", "t.html"]]:
        assert "takes one number" in mpkc.refusal(*command, artifact, *lists, cwd=tmp_path)


def test_sampling_lengthens_the_engine_s_step(mpkc, artifact):
    greedy = mpkc.json("bench", artifact, "--context", 9)
    line = mpkc.json("bench", artifact, "--context", 9, "--temperature", 0.7, "--top-p", 0.9)
    assert line["sampling"] == {"temperature": 0.7, "top_k": 0, "top_p": 0.9}
    assert "sampling" not in greedy
    assert line["step_us"] > greedy["step_us"] + 1


def test_a_network_has_borrowed_figures_and_arithmetic_in_its_floor(mpkc, tmp_path):
    target = {"name": "slow", "arch": "sm_90", "sm_count": 4, "bf16_dense_tflops": 2}
    target |= {"max_dynamic_smem_per_block_bytes": 232448, "dram_latency_cycles": 500}
    (tmp_path / "slow.json").write_text(json.dumps(target))
    command = ["bench", ROOT / "models/mlp.json", "--target", tmp_path / "slow.json"]
    line = mpkc.json(*command)
    assert (line["floor_flops"], line["floor_bound"]) == (4 * 2 * 2048 * 2048, "arithmetic")
    assert line["floor_us"] == pytest.approx(line["floor_flops"] / 2e6)
    assert line["step_us"] > line["floor_us"]
    assert "l2_bytes" in line["borrowed_figures"]
    assert "dram_latency_cycles" not in line["borrowed_figures"]
    text = mpkc(*command).stdout
    assert f"from {line['borrowed_from']}: {', '.join(line['borrowed_figures'])}." in text
    assert line["model_error"] in text and "GFLOP" in text


@pytest.mark.parametrize("more", [{}, {"mma_m16n8k16_issue_interval_cycles_per_tensor_core": 6}])
def test_a_step_does_not_beat_a_peak_that_is_too_low_to_model(mpkc, tmp_path, more):
    target = {"arch": "sm_90", "sm_count": 4, "max_dynamic_smem_per_block_bytes": 232448}
    (tmp_path / "slow.json").write_text(json.dumps(target | {"bf16_dense_tflops": 0.01} | more))
    line = mpkc.json("bench", ROOT / "models/mlp.json", "--target", tmp_path / "slow.json")
    assert line["step_us"] > line["floor_us"]


def test_rows_choose_their_own_experts_with_real_weights_and_on_a_card(mpkc):
    model = ROOT / "test/data/checkpoints/qwen3-moe-37-v4"
    command = ["bench", model, "--workers", 4, "--max-rows", 8, "--context", 2, "--baseline"]
    one, many = mpkc.lines(*command, "--batch", "1,8")
    top_k = json.loads((model / "config.json").read_text())["num_experts_per_tok"]
    assert one["experts_used"] == top_k
    assert many["experts_used"] == pytest.approx(37 * (1 - (1 - top_k / 37) ** 8), abs=0.5)
    assert many["dram_bytes"] > many["floor_bytes"] > one["floor_bytes"]
    card = mpkc.json(*command, "--batch", 8, **CARD)
    assert (card["experts_used"], card["floor_bytes"]) == (
        many["experts_used"],
        many["floor_bytes"],
    )


def test_a_list_fails_before_anything_is_timed_if_a_cache_has_no_room(mpkc):
    model = ROOT / "models/shapes/qwen3-0.6b.json"
    result = mpkc("bench", model, "--batch", "1,64", "--context", 40000, status=1)
    assert "batch 64 at context 40000 needs" in result.stderr and result.stdout == ""


@pytest.mark.full
def test_a_large_model_is_extended_from_a_few_layers(mpkc, tmp_path):
    config = json.loads((ROOT / "models/shapes/llama-3.2-1b.json").read_text())
    model = tmp_path / "config.json"
    model.write_text(json.dumps(config | {"num_hidden_layers": 10, "vocab_size": 4096}))
    quick, whole = (mpkc.json("bench", model, *flags) for flags in [[], ["--all-layers"]])
    assert quick["layers_timed"] < quick["layers"] == 10 and "layers_timed" not in whole
    for key in ["step_us", "launch_us", "dram_bytes", "warp_instructions"]:
        assert quick[key] == pytest.approx(whole[key], rel=0.01)
    for key in ["tasks", "events", "floor_us", "dependency_points"]:
        assert quick[key] == whole[key]


def test_a_card_measures_and_counts_nothing(mpkc, artifact):
    line = mpkc.json("bench", artifact, "--context", 9, "--baseline", **CARD)
    assert (line["timing"], line["device"]) == ("measured", "cuda:0")
    assert (line["dram_bytes_from"], line["floor_us"]) == ("schedule", None)
    assert min(line["step_us"], line["launch_us"], line["baseline_step_us"]) > 0
    assert "sector_efficiency" not in line and "model_error" not in line
    assert "read rate is unknown" in mpkc("bench", artifact, "--context", 9, **CARD).stdout


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--batch", 65], "--batch is 65; expected 1 to 64"),
        (["--context", 1025], "--context is 1025; expected 1 to 1024"),
        (["--context", 0], "--context is '0'"),
        (["--batch", "1,65"], "--batch is 65; expected 1 to 64"),
        (["--batch", "1,,2"], "--batch is '1,,2'; expected a whole number from 1, or a list"),
        (["--context", "8,"], "--context is '8,'"),
        (["--context", "8,9,8"], "--context names 8 twice"),
        (["--context", "8,1024", "--prefill"], "lower --context"),
        (["--batch", "1,2", "--trace", "t"], "give one --batch and one --context"),
        (["--top-k", 5], "--top-k has no effect without a temperature"),
        (["--temperature", 1, "--top-p", 2], "--top-p is 2; expected 0 to 1"),
        (["--trace", "-"], "name a file"),
        (["--trace", "absent/trace.json"], "absent"),
    ],
)
def test_wrong_calls(mpkc, artifact, tmp_path, arguments, message):
    assert message in mpkc.refusal("bench", artifact, *arguments, cwd=tmp_path)


def test_a_trace_has_every_task_and_a_path_without_gaps(mpkc, artifact, tmp_path):
    line = mpkc.json("bench", artifact, "--context", 40, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert list(tracks.values()) == ["critical path"] + [f"SM {sm}" for sm in range(7)]

    schedule = json.loads(mpkc("compile", artifact, "--emit", "schedule-json", "-o", "-").stdout)
    found = {e["name"]: tracks[e["tid"]] for e in events if e.get("cat") == "task"}
    assert found == {task["name"]: f"SM {task['worker']}" for task in schedule["tasks"]}

    path = [e for e in events if e.get("cat") == "path"]
    for first, second in itertools.pairwise(path):
        assert first["ts"] + first["dur"] == pytest.approx(second["ts"], abs=1e-6)
    summary = line["critical_path"]
    assert summary["timing"] == "modelled"
    assert summary["total_us"] == pytest.approx(sum(e["dur"] for e in path))
    assert summary["total_us"] == pytest.approx(line["step_us"], rel=0.25)
    for key in ACTIVITIES:
        assert 0 < summary[key] == pytest.approx(sum(o[key] for o in summary["operators"].values()))


def test_tracing_changes_no_bit(mpkc, artifact, llama, expected, tmp_path):
    run = ["run", artifact, "--weights", llama, "--ids", expected["ids"], "-n", 3, "--logits"]
    plain = mpkc(*run, tmp_path / "plain.npy")
    traced = mpkc(*run, tmp_path / "traced.npy", "--trace", tmp_path / "trace.json")
    assert (tmp_path / "plain.npy").read_bytes() == (tmp_path / "traced.npy").read_bytes()
    assert traced.stdout == plain.stdout
    assert "critical path of a traced step, in us (modelled)" in traced.stderr
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "--sanitize" in mpkc.refusal(*run[:-1], "--trace", tmp_path / "t", "--sanitize")


def test_a_trace_replaces_no_input_and_no_other_output(mpkc, artifact, llama, tmp_path):
    file = tmp_path / "schedule.json"
    mpkc("compile", artifact, "--emit", "schedule-json", "-o", file)
    assert "would destroy" in mpkc.refusal("bench", artifact, "--schedule", file, "--trace", file)
    run = ["run", artifact, "--weights", llama, "--ids", 1, "--trace", "out", "--logits", "./out"]
    assert "its own file" in mpkc.refusal(*run, cwd=tmp_path)
