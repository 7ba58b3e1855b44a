import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).parents[3]
SMALL = ["--workers", 3, "--max-rows", 8]


def test_an_artifact_keeps_its_format_and_rounds_as_it_loads(mpkc, llama, expected, tmp_path):
    artifact, logits = tmp_path / "int8.mpk", tmp_path / "logits.npy"
    mpkc("compile", llama, "--quantize", "int8", *SMALL, "-o", artifact)
    facts = mpkc.json("inspect", artifact)
    layers = json.loads((llama / "config.json").read_text())["num_hidden_layers"]
    assert (facts["quantize"], facts["quantized_matrices"]) == ("int8", 7 * layers + 1)

    request = ["--ids", expected["ids"], "-n", 1, "--logits", logits]
    mpkc("run", artifact, "--weights", llama, *request, MPKC_NVRTC="/nowhere")
    reference = np.load(llama / "logits.npy")[0]
    assert np.linalg.norm(np.load(logits)[0] - reference) < 0.06 * np.linalg.norm(reference)


def test_a_weight_that_is_not_finite_is_named(mpkc, checkpoint):
    name = "model.layers.0.mlp.up_proj.weight"
    weights = {
        key: each.copy() for key, each in load_file(checkpoint / "model.safetensors").items()
    }
    weights[name][3, 4] = ml_dtypes.bfloat16("nan")
    save_file(weights, checkpoint / "model.safetensors")
    assert name in mpkc.refusal("run", checkpoint, "--quantize", "int8", *SMALL, "--ids", 1)


@pytest.mark.parametrize("case", ["gptq-act-order-qwen2", "awq-phi3", "fp8-block-qwen3-moe"])
def test_a_published_format_survives_the_ir(mpkc, case, tmp_path):
    folder = ROOT / "test/data/quantized" / case
    for form in ("graph-ir", "task-ir"):
        mpkc("compile", folder, "--emit", form, *SMALL, "-o", tmp_path / f"{form}.mlir")
    schedules = [
        mpkc("compile", source, "--emit", "schedule-json", *SMALL, "-o", "-").stdout
        for source in (folder, tmp_path / "graph-ir.mlir", tmp_path / "task-ir.mlir")
    ]
    assert len(set(schedules)) == 1


def test_a_wrong_call_is_refused(mpkc, llama):
    compile_ = ["compile", "--emit", "task-ir", "-o", "-", "--quantize"]
    assert "expected int8, int4 or fp8" in mpkc.refusal(*compile_, "int3", llama)
    network = ROOT / "test/data/onnx/resnet-dynamo19/model.onnx"
    assert "is for decoders" in mpkc.refusal(*compile_, "int8", network, "--shape", "batch_size=1")


def test_a_model_that_is_too_large_is_warned_of_and_not_loaded(mpkc, tmp_path):
    config = json.loads((ROOT / "models/shapes/mixtral-8x7b.json").read_text())
    (tmp_path / "cut.json").write_text(json.dumps(config | {"num_hidden_layers": 9}))
    model = [tmp_path / "cut.json", "--target", "l4", *SMALL]
    compile_ = ["compile", *model, "--emit", "cuda", "-o", "-"]
    warning = mpkc(*compile_).stderr
    assert "warning" in warning
    assert "would fit with --quantize int8 (12." in warning
    assert "--target h100" in warning
    assert mpkc(*compile_, "--quantize", "int8").stderr == ""
    assert "would fit with" in mpkc("bench", *model, "--device", "virtual", status=1).stderr


def with_settings(case, tmp_path, quantization=None, **changes):
    config = json.loads((ROOT / "test/data/quantized" / case / "config.json").read_text())
    config["quantization_config"] |= quantization or {}
    (tmp_path / "changed.json").write_text(json.dumps(config | changes))
    return tmp_path / "changed.json"


def graph_of(mpkc, config, tmp_path):
    mpkc("compile", config, "--emit", "graph-json", "-o", tmp_path / "graph.json")
    return tmp_path / "graph.json"


@pytest.mark.parametrize(
    "case", ["quantized/fp8-tensor-qwen2", "quantized/fp8-block-qwen3", "checkpoints/gpt2-bare-v4"]
)
def test_an_artifact_from_a_config_alone_binds_to_its_weights(mpkc, case, tmp_path):
    folder = ROOT / "test/data" / case
    (tmp_path / "alone.json").write_bytes((folder / "config.json").read_bytes())
    wanted = json.loads((folder / "expected.json").read_text())
    request = ["--ids", ",".join(map(str, wanted["prompt"])), "-n", 2]
    mpkc("compile", tmp_path / "alone.json", "--precise", *SMALL, "-o", tmp_path / "alone.mpk")
    found = mpkc.json("run", tmp_path / "alone.mpk", "--weights", folder, *request)
    assert found["tokens"] == wanted["tokens"][:2]


def test_a_config_alone_keeps_a_quantised_head_beside_a_tied_table(mpkc, tmp_path):
    config = with_settings("gptq-int8-head-qwen3", tmp_path, tie_word_embeddings=True)
    assert "lm_head.qweight" in graph_of(mpkc, config, tmp_path).read_text()


def test_reordered_weights_do_not_bind_to_a_model_without_an_order(mpkc, tmp_path):
    case = "gptq-act-order-qwen2"
    graph = graph_of(mpkc, with_settings(case, tmp_path, {"desc_act": False}), tmp_path)
    weights = ROOT / "test/data/quantized" / case
    assert "g_idx' reorders" in mpkc.refusal("run", graph, "--weights", weights, "--ids", 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"desc_act": True}, "cannot have desc_act"),
        ({"dynamic": {r"+:.*experts\.0\..*": {"bits": 8}}}, "differ in their format"),
    ],
)
def test_experts_that_cannot_share_a_task_are_refused_by_key(mpkc, tmp_path, settings, message):
    gptq = {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": False} | settings
    config = with_settings("awq-qwen3-moe", tmp_path, quantization_config=gptq)
    found = mpkc.refusal("compile", config, "--emit", "graph-json", "-o", "-")
    assert all(part in found for part in ("quantization_config", message, "ONNX"))


def test_packed_weights_without_their_settings_are_named(mpkc, tmp_path):
    config = with_settings("gptq-int4-llama", tmp_path, quantization_config=None)
    weights = ROOT / "test/data/quantized/gptq-int4-llama"
    assert "has no quantization_config" in mpkc.refusal("inspect", config, "--weights", weights)
