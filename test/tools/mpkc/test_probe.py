"""`mpkc doctor --probe`, on the timed virtual GPU."""

import json

import pytest

CARD = {
    "sm_count": 6,
    "max_dynamic_smem_per_block_bytes": 101376,
    "dram_bandwidth_achievable_gb_per_s": 100,
    "boost_clock_mhz": 1500,
    "l2_bytes": 16 << 20,
    "l1_hit_latency_cycles": 50,
    "l2_hit_latency_cycles": 250,
    "dram_latency_cycles": 900,
    "global_atomic_latency_cycles": 500,
    "release_fence_gpu_scope_cycles": 1500,
    "per_sm_max_load_bandwidth_gb_per_s": 90,
    "l2_bandwidth_gb_per_s": 400,
    "launch_gap_graph_ns": 2000,
}


@pytest.mark.full
def test_the_probes_find_the_figures_that_are_modelled(mpkc, llama, tmp_path):
    given, found = tmp_path / "given.json", tmp_path / "found.json"
    given.write_text(json.dumps(CARD | {"arch": "sm_90"}))
    lines = mpkc.lines("doctor", "--probe", found, "--device", "virtual", "--target", given)
    written = json.loads(found.read_text())
    assert {key: written[key] for key in CARD} == pytest.approx(CARD, rel=0.05)
    assert written["probes"] == {line["probe"]: line["figures"] for line in lines}
    assert {line["source"] for line in lines} == {written["source"]} == {"modelled"}
    # That ring would not fit.
    assert "64 KiB of bulk copies" in written["probes"]
    assert "128 KiB of bulk copies" not in written["probes"]
    mpkc("compile", llama, "--target", found, "-o", tmp_path / "llama.mpk")


def test_mistakes_are_refused_before_anything_runs(mpkc, tmp_path):
    assert "missing" in mpkc.refusal("doctor", "--probe", tmp_path / "missing/gpu.json")
    assert "--probe" in mpkc.refusal("doctor", "--target", "a100")
    probe = ("doctor", "--probe", tmp_path / "gpu.json")
    assert "--sanitize" in mpkc.refusal(*probe, "--sanitize")
    assert "--device virtual" in mpkc.refusal(*probe, "--target", "l4", MPK_FAKE_GPUS="arch=90")
