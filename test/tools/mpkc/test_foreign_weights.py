"""Weights of another model are refused, and a model's own run in every form."""

import json
import re
import shutil
from pathlib import Path

import ml_dtypes  # noqa: F401, so that NumPy knows bfloat16.
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_support import outputs_of
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).parents[3]
DATA = ROOT / "test/data"
LAYER = "model.layers.1."
ONES = {"x": np.ones((1, 4), np.float32)}


def edit(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def add(folder, tensors):
    file = folder / "model.safetensors"
    save_file(load_file(file) | tensors, file)


@pytest.fixture
def tokens_of(mpkc, expected):
    def run(model, *options):
        return mpkc.json("run", model, *options, "--ids", expected["ids"], "-n", 2)["tokens"]

    return run


@pytest.fixture(params=["new", "released"])
def any_artifact(request, artifact):
    return artifact if request.param == "new" else DATA / "stored/format-1.mpk"


@pytest.mark.parametrize(
    "name",
    [
        "model.layers.2.input_layernorm.weight",
        LAYER + "self_attn.o_proj.bias",
        LAYER + "self_attn.q_norm.weight",
        "lm_head.bias",
        "score.weight",
        "base_model.model.lm_head.lora_A.weight",
    ],
)
def test_a_tensor_that_would_be_ignored(mpkc, any_artifact, checkpoint, name):
    add(checkpoint, {name: np.ones(64, np.float32)})
    (checkpoint / "config.json").unlink()
    assert name in mpkc.refusal("run", any_artifact, "--weights", checkpoint, "--ids", 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}, "rope_theta is 500"),
        ({"rms_norm_eps": 0.5}, "rms_norm_eps is 0.5"),
        ({"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, '"factor":2'),
        ({"hidden_act": "relu"}, '"relu"'),
        ({"model_type": "mistral", "sliding_window": 4}, "window 4"),
        ({"model_type": "mamba"}, "mamba"),
        ({"num_hidden_layers": 1}, "another model"),
    ],
)
def test_a_config_with_other_arithmetic(mpkc, llama, any_artifact, checkpoint, changes, message):
    edit(checkpoint, **changes)
    file = checkpoint / "model.safetensors"
    for model, weights in ((any_artifact, checkpoint), (any_artifact, file), (llama, checkpoint)):
        found = mpkc.refusal("run", model, "--weights", weights, "--ids", 1)
        assert "config.json" in found and message in found


def test_a_config_that_is_named_is_the_model(mpkc, tiny_config, checkpoint):
    edit(checkpoint, rms_norm_eps=0.5)
    result = mpkc(
        "compile", tiny_config, "--weights", checkpoint, "--emit", "graph-json", "-o", "-"
    )
    assert "rms_norm_eps is 0.5" in result.stderr
    assert '"epsilon": 1e-06' in result.stdout


def test_what_has_no_effect_is_passed_over(artifact, checkpoint, expected, tokens_of):
    inert = [
        "self_attn.rotary_emb.cos_cached",
        "self_attn.rotary_emb.inv_freq",
        "self_attn.k_scale",
    ]
    add(checkpoint, {LAYER + name: np.ones(2, np.float32) for name in inert})
    assert tokens_of(checkpoint, "--workers", 7, "--precise") == expected["tokens"][:2]
    zeros = np.zeros(64, np.float32)
    add(checkpoint, {"v_head.summary.weight": zeros + 1, LAYER + "mlp.down_proj.bias": zeros})
    edit(checkpoint, rope_parameters=None, rope_theta=1e4, hidden_act="swish")
    edit(checkpoint, max_position_embeddings=77, architectures=["FSDPLlamaForCausalLM"])
    assert tokens_of(artifact, "--weights", checkpoint) == expected["tokens"][:2]


def test_a_config_alone_binds_the_other_names_of_its_tensors(mpkc, tmp_path):
    """The published GPT-2 lacks the root of its names, which its config does not tell."""
    bare, graph = DATA / "checkpoints/gpt2-bare-v4", tmp_path / "graph.json"
    mpkc("compile", bare / "config.json", "--emit", "graph-json", "-o", graph)
    assert '"transformer.wte.weight"' in graph.read_text()
    mpkc("compile", graph, "--workers", 2, "--max-rows", 8, "--precise", "-o", tmp_path / "m.mpk")
    case = json.loads((bare / "expected.json").read_text())
    run = ["run", tmp_path / "m.mpk", "--ids", ",".join(map(str, case["prompt"])), "-n", 2]
    assert mpkc.json(*run, "--weights", bare)["tokens"] == case["tokens"][:2]
    deeper = Path(shutil.copytree(bare, tmp_path / "deeper"))
    add(deeper, {"h.2.ln_1.weight": np.ones(54, np.float32)})
    assert "h.2.ln_1.weight" in mpkc.refusal(*run, "--weights", deeper)


def test_a_base_that_only_scaled_layers_have_is_no_sign_of_another_model(mpkc, tmp_path):
    own = Path(shutil.copytree(DATA / "checkpoints/olmo3-yarn-v4", tmp_path / "own"))
    edit(own, rope_parameters={"sliding_attention": {"rope_theta": 100.0}})
    copy = shutil.copytree(own, tmp_path / "copy")
    mpkc("compile", own, "--weights", copy, "--emit", "graph-json", "-o", "-")
    edit(copy, rope_theta=7.0)
    assert "frequencies" in mpkc.refusal("inspect", own, "--weights", copy)


def test_a_head_of_its_own(mpkc, checkpoint, llama, tmp_path):
    edit(checkpoint, tie_word_embeddings=True)
    tied = tmp_path / "tied.mpk"
    mpkc("compile", checkpoint / "config.json", "--workers", 7, "--precise", "-o", tied)
    assert "lm_head.weight" in mpkc.refusal("run", tied, "--weights", llama, "--ids", 1)
    table = load_file(llama / "model.safetensors")["model.embed_tokens.weight"]
    for copy in (table, table.astype(np.float32)):
        add(checkpoint, {"lm_head.weight": copy})
        mpkc("inspect", tied, "--weights", checkpoint)


def test_an_artifact_of_a_hand_written_graph_may_use_part_of_a_checkpoint(mpkc, llama, tmp_path):
    config = json.loads((llama / "config.json").read_text()) | {"num_hidden_layers": 1}
    (tmp_path / "part.json").write_text(json.dumps(config))
    graph, part = tmp_path / "graph.json", tmp_path / "part.mpk"
    mpkc("compile", tmp_path / "part.json", "--emit", "graph-json", "-o", graph)
    assert LAYER in mpkc.refusal("inspect", graph, "--weights", llama)
    mpkc("compile", graph, "--workers", 7, "--precise", "-o", part)
    assert LAYER in mpkc.refusal("inspect", part, "--weights", llama)
    graph.write_text(json.dumps(json.loads(graph.read_text()) | {"comment": "One layer."}))
    mpkc("compile", graph, "--workers", 7, "--precise", "-o", part)
    mpkc("inspect", graph, "--weights", llama)
    mpkc("compile", part, "-o", part)
    mpkc("run", part, "--weights", llama, "--ids", 1, "-n", 1)


@pytest.mark.parametrize(
    ("form", "name"), [("graph-json", "g.json"), ("graph-ir", "g.mlir"), ("task-ir", "t.mlir")]
)
def test_a_written_graph_is_judged_until_it_is_edited(mpkc, llama, checkpoint, form, name):
    graph = checkpoint.parent / name
    mpkc("compile", llama, "--workers", 2, "--emit", form, "-o", graph)
    text = graph.read_text()
    mpkc("inspect", graph, "--weights", checkpoint)
    edit(checkpoint, rms_norm_eps=0.5)
    graph.write_bytes(text.replace("\n", "\r\n").encode())
    assert "rms_norm_eps" in mpkc.refusal("inspect", graph, "--weights", checkpoint)
    graph.write_text(text.replace("1024", "1000", 1))
    assert "rms_norm_eps" not in mpkc("inspect", graph, "--weights", checkpoint).stderr
    graph.write_text(re.sub(r',\n *"comment": .*|// Written.*', "", text))
    assert "rms_norm_eps" in mpkc("inspect", graph, "--weights", checkpoint).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mistral", "sliding_window": 1024}, "window 1024"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic"),
    ],
)
def test_what_has_an_effect_only_beyond_the_context(mpkc, artifact, checkpoint, changes, message):
    edit(checkpoint, **changes)
    mpkc("run", artifact, "--weights", checkpoint, "--ids", 1, "-n", 1)
    longer = ["--weights", checkpoint, "--max-context", 1025]
    assert message in mpkc.refusal("inspect", artifact, *longer)


def test_a_config_with_numbers_that_only_python_writes(mpkc, artifact, checkpoint):
    edit(checkpoint, note='a " NaN', limits=[-np.inf, np.inf, np.nan])
    mpkc("run", artifact, "--weights", checkpoint, "--ids", 1, "-n", 1)
    edit(checkpoint, rms_norm_eps=np.inf)
    assert "rms_norm_eps" in mpkc.refusal("inspect", artifact, "--weights", checkpoint)


def test_a_base_file_that_is_named_runs_beside_an_adapter(mpkc, artifact, checkpoint):
    (checkpoint / "adapter_config.json").write_text("{}")
    mpkc("inspect", artifact, "--weights", checkpoint / "model.safetensors")


def test_zero_points_of_another_gptq_format(mpkc, tmp_path):
    folder = DATA / "quantized/gptq-int4-llama"
    other = Path(shutil.copytree(folder, tmp_path / "other"))
    settings = json.loads((folder / "config.json").read_text())["quantization_config"]
    edit(
        other, quantization_config=settings | {"checkpoint_format": "gptq_v2", "format": "gptq_v2"}
    )
    assert "scheme" in mpkc.refusal("inspect", folder, "--weights", other)


@pytest.mark.parametrize("named", ["tuned.safetensors", "sub/tuned.safetensors.index.json"])
def test_the_config_names_the_weights(checkpoint, expected, tokens_of, named):
    tensors = load_file(checkpoint / "model.safetensors")
    save_file(tensors, checkpoint / "tuned.safetensors")
    add(checkpoint, {"lm_head.weight": -tensors["lm_head.weight"]})
    (checkpoint / "sub").mkdir()
    index = {"metadata": {}, "weight_map": dict.fromkeys(tensors, "tuned.safetensors")}
    (checkpoint / "sub/tuned.safetensors.index.json").write_text(json.dumps(index))
    edit(checkpoint, transformers_weights=named)
    assert tokens_of(checkpoint, "--workers", 7, "--precise") == expected["tokens"][:2]


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("absent.safetensors", "is missing"),
        ("../checkpoint/model.safetensors", "not inside"),
        ("/model.safetensors", "not inside"),
        ("pytorch_model.bin", "ends in .safetensors"),
        (3, "expected a string"),
    ],
)
def test_a_wrong_name_for_the_weights(mpkc, checkpoint, named, message):
    edit(checkpoint, transformers_weights=named)
    found = mpkc.refusal("run", checkpoint, "--ids", 1)
    assert "transformers_weights" in found and message in found


def export(path, weight=1, bias=10, gain=2, shape=(1, 4), slope=0.5, last="LeakyRelu", inner="t"):
    """last((x . weight + bias) * gain), with a long list that decides a shape."""
    tensors = {
        "weight": np.full((1, 4), weight, np.float32),
        "bias": np.array([bias], np.float32),
        "shapes": np.array([*shape, *range(9)]),
        "first": np.array([0, 1]),
    }
    constant = numpy_helper.from_array(np.array(gain, np.float32))
    nodes = [
        helper.make_node("Gather", ["shapes", "first"], ["shape"]),
        helper.make_node("Reshape", ["x", "shape"], ["rows"]),
        helper.make_node("Gemm", ["rows", "weight", "bias"], [inner], transB=1),
        helper.make_node("Constant", [], ["gain"], value=constant),
        helper.make_node("Mul", [inner, "gain"], ["scaled"]),
        helper.make_node(last, ["scaled"], ["y"], alpha=slope),
    ]
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 4])
    stored = [numpy_helper.from_array(value, name) for name, value in tensors.items()]
    graph = helper.make_graph(nodes, "g", [x], [y], stored)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


@pytest.fixture(scope="module")
def first(mpkc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    mpkc("compile", export(folder / "v1.onnx"), "-o", folder / "v1.mpk")
    # As in an artifact of the first release, only the graph tells what it came from.
    mpkc("compile", folder / "v1.onnx", "--emit", "graph-json", "-o", folder / "v1.json")
    mpkc("compile", folder / "v1.json", "-o", folder / "bare.mpk")
    return folder


def test_scalars_come_from_the_weights_too(mpkc, first, tmp_path):
    second = export(tmp_path / "v2.onnx", weight=2, bias=500, gain=3)
    save_file({"weight": np.full((1, 4), 2, "f"), "bias": np.array([500], "f")}, tmp_path / "w")
    for weights, wanted in ((second, 1524), (tmp_path / "w", 1016)):
        found = outputs_of(mpkc, first / "v1.onnx", ONES, tmp_path, "--weights", weights)
        assert found["y"].item() == wanted
    assert '"bias"' in mpkc.refusal("inspect", first / "v1.mpk", "--weights", tmp_path / "w")


@pytest.mark.parametrize("name", ["bare.mpk", "v1.json"])
def test_a_scalar_that_the_graph_does_not_have(mpkc, first, tmp_path, name):
    def weights(bias):
        tensors = {"weight": np.ones((1, 4), "f"), "bias": np.array([bias], "f")}
        save_file(tensors, tmp_path / "w")
        return "--weights", tmp_path / "w"

    mpkc("inspect", first / name, *weights(10))
    assert '"bias" is 500' in mpkc.refusal("inspect", first / name, *weights(500))


@pytest.mark.parametrize("name", ["v1.mpk", "bare.mpk", "v1.json"])
def test_an_artifact_runs_a_retrained_file_with_the_same_constants(mpkc, first, tmp_path, name):
    second = export(tmp_path / "v2.onnx", weight=3, inner="renamed")
    assert outputs_of(mpkc, first / name, ONES, tmp_path, "--weights", second)["y"].item() == 44


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bias": 500}, '"bias"'),
        ({"gain": 3}, '"gain"'),
        ({"shape": (2, 2)}, '"shapes"'),
        ({"slope": 0.25}, "its graph"),
        ({"last": "Elu"}, "its graph"),
    ],
)
def test_an_onnx_file_with_other_constants_or_nodes(mpkc, first, tmp_path, changes, message):
    weights = ["--weights", export(tmp_path / "v2.onnx", **changes)]
    assert message in mpkc.refusal("inspect", first / "v1.mpk", *weights)
    for name in ("bare.mpk", "v1.json"):
        assert "its graph or its constants" in mpkc.refusal("inspect", first / name, *weights)
    if message == "its graph":
        assert message in mpkc.refusal("inspect", first / "v1.onnx", *weights)


def test_a_decoders_matrices_bind_and_its_frequencies_are_compiled_in(mpkc, tmp_path):
    original = DATA / "onnx/qwen3-sdpa-dynamo23/model.onnx"
    options = ["--workers", 2, "--max-rows", 8]
    mpkc("compile", original, *options, "-o", tmp_path / "first.mpk")

    def scaled(is_chosen):
        model = onnx.load(original)
        for tensor in model.graph.initializer:
            if is_chosen(tensor):
                values = numpy_helper.to_array(tensor) * np.float32(0.5)
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        onnx.save(model, tmp_path / "second.onnx")
        return tmp_path / "second.onnx"

    mpkc("inspect", tmp_path / "first.mpk", "--weights", scaled(lambda t: ".weight" in t.name))
    second = scaled(lambda tensor: "inv_freq" in tensor.name)
    assert "inv_freq" in mpkc.refusal("inspect", tmp_path / "first.mpk", "--weights", second)
    graphs = [
        mpkc("compile", *model, "--emit", "graph-json", "-o", "-").stdout
        for model in ([original], [original, "--weights", second], [second])
    ]
    assert graphs[0] != graphs[1] == graphs[2]


@pytest.mark.parametrize(
    "config",
    sorted([*DATA.glob("checkpoints/*/config.json"), *DATA.glob("quantized/*/config.json")]),
    ids=lambda config: config.parent.name,
)
def test_every_checkpoint_takes_a_copy_of_its_weights(mpkc, config, tmp_path):
    copy = shutil.copytree(config.parent, tmp_path / "copy")
    mpkc("compile", config.parent, "--weights", copy, "--emit", "graph-json", "-o", "-")
