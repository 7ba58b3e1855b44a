"""What users have stored must open in every later release. Add to test/data/stored; never remake
what is there. other-abi.mpk has only the keys that outlive a device ABI."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401, so that NumPy knows bfloat16.
import numpy as np
import pytest
import stored_decoders
from onnx_support import outputs_of
from safetensors.numpy import load_file

STORED = Path(__file__).parents[2] / "data/stored"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("format-1.mpk", []),
        ("other-abi.mpk", []),
        ("graph-1.json", ["--precise"]),
        ("graph-2-decoder.json", ["--precise"]),
    ],
)
def test_a_stored_model_still_runs(mpkc, llama, expected, name, options):
    request = ["--weights", llama, "--ids", expected["ids"], "-n", 4, "--sanitize"]
    assert mpkc.json("run", STORED / name, *request, *options)["tokens"] == expected["tokens"][:4]


@pytest.mark.parametrize(
    ("name", "weights", "reference"),
    [
        ("layers", "checkpoints/gpt2-bare-v4", stored_decoders.layers),
        ("experts", "quantized/awq-qwen3-moe", stored_decoders.experts),
        ("reordered", "quantized/gptq-act-order-qwen2", stored_decoders.reordered),
        ("fp8", "quantized/fp8-block-qwen3", stored_decoders.fp8),
    ],
)
def test_a_stored_decoder_keeps_its_meaning(mpkc, tmp_path, name, weights, reference):
    prompt, folder, logits = [7, 90, 31, 4, 55, 18, 63], STORED.parent / weights, tmp_path / "l.npy"
    request = ["--ids", ",".join(map(str, prompt)), "-n", 3, "--logits", logits]
    options = ["--weights", folder, "--workers", 2, "--max-rows", 8, "--precise", "--sanitize"]
    tokens = mpkc.json("run", STORED / f"graph-2-{name}.json", *request, *options)["tokens"]
    wanted = reference(stored_decoders.load(folder), prompt + tokens[:-1])[-3:]
    np.testing.assert_allclose(np.load(logits), wanted, rtol=0, atol=2e-5 * np.abs(wanted).max())


def test_a_stored_network_still_runs(mpkc, llama, tmp_path):
    ids = np.array([7, 200, 31])
    options = ["--weights", llama, "--precise", "--sanitize"]
    found = outputs_of(mpkc, STORED / "graph-2.json", {"ids": ids}, tmp_path, *options)
    table = load_file(llama / "model.safetensors")["model.embed_tokens.weight"]
    left, right = np.split(table[ids].astype(np.float32), 2, axis=1)
    both = left / (1 + np.exp(-1.5 * left)) + np.minimum(right, 0.01)
    pooled = both.mean(axis=0).reshape(4, 8).max(axis=1)
    pooled[2] = -np.inf
    np.testing.assert_allclose(found["columns"], both.T, atol=1e-6)
    np.testing.assert_allclose(found["pooled"], pooled, atol=1e-6)


def test_an_artifact_of_another_abi_is_migrated_in_place(mpkc, tmp_path):
    path = tmp_path / "model.mpk"
    path.write_bytes((STORED / "other-abi.mpk").read_bytes())
    assert "from another release" in mpkc("compile", path, "-o", path).stderr
    result = mpkc("inspect", path, MPKC_NVRTC="/nowhere")
    assert "3 workers" in result.stdout
    assert result.stderr == ""


def test_an_edited_schedule_outlives_its_kernel(mpkc, tmp_path):
    """edited-1.mpk is network-1.mpk with all its tasks on the second of three workers."""
    migrated = tmp_path / "model.mpk"
    # The unedited one goes into the cache first.
    mpkc("compile", STORED / "network-1.mpk", "-o", migrated)
    assert "from another release" in mpkc("compile", STORED / "edited-1.mpk", "-o", migrated).stderr
    schedule = json.loads(mpkc("compile", migrated, "--emit", "schedule-json", "-o", "-").stdout)
    assert (schedule["workers"], {task["worker"] for task in schedule["tasks"]}) == (3, {1})


def test_a_stored_schedule_is_still_judged(mpkc):
    assert mpkc.json("verify", STORED / "schedule-1.json")["verdict"] == "safe"


def test_a_stored_tuning_still_applies(mpkc, llama, expected):
    tuned = [llama, "--tuning", STORED / "tuning-1.json", "--workers", 3, "--precise"]
    assert "ring_slots" in mpkc("compile", *tuned, "--emit", "task-ir", "-o", "-").stdout
    request = ["--ids", expected["ids"], "-n", 4, "--sanitize"]
    assert mpkc.json("run", *tuned, *request)["tokens"] == expected["tokens"][:4]


def test_a_stored_target_still_applies(mpkc, llama):
    facts = mpkc.json("inspect", llama, "--target", STORED / "target-1.json", "--max-rows", 8)
    assert (facts["arch"], facts["workers"]) == ("sm_86", 82)
    assert facts["floor_us"] == pytest.approx(facts["floor_bytes"] / 850e3)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("graph-2-decoder.json", None),
        ("graph-2.json", None),
        ("schedule-1.json", "--schedule"),
        ("tuning-1.json", "--tuning"),
        ("target-1.json", "--target"),
    ],
)
def test_a_newer_file_is_refused_by_its_version(mpkc, llama, tmp_path, name, option):
    newer = tmp_path / name
    newer.write_text(json.dumps(json.loads((STORED / name).read_text()) | {"version": 99, "a": 1}))
    message = mpkc.refusal("inspect", *([llama, option] if option else []), newer)
    assert all(part in message for part in [f"{newer}: version: ", "99", "newer mpkc"])
