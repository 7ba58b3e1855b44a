"""Whole ONNX models against onnxruntime, as graphs and as generation."""

import functools
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx_support import ROOT, cases, oracle, outputs_of

COMMITTED = ROOT / "test/data/onnx"
SHARED = ROOT.parent / "shared/cases/onnx"
PRECISE, DEFAULT = 1e-4, 0.025
# onnxruntime rounds a float16 model's activations at other places than mpkc does.
HALF = 0.01
CHECKED = ["--sanitize", "--workers", 3]

DECODERS = [name for name in cases.TINY if name not in cases.ENCODERS]
WINDOWED = [name for name in DECODERS if "window" in name]
GENERATING = [name for name in DECODERS if name not in WINDOWED]
INTERLEAVED = ["genai-interleaved", "genai-multi-head-bias"]
LLAMA_LIKE = [name for name in GENERATING if not name.startswith(("gpt2", *INTERLEAVED))]
# That export gives RotaryEmbedding the tables of one sequence, which is invalid for a batch.
BATCHED = [name for name in cases.TINY if name != "llama-no-positions-dynamo23"]
MASKED = [name for name in BATCHED if not name.startswith(("vit", "resnet", "llama-no-mask"))]
LLAMA, QWEN3, GPT2 = "llama3-eager-legacy14", "qwen3-sdpa-dynamo23", "gpt2-eager-legacy14"
INT4, BERT, RESNET = "genai-int4-packed", "bert-eager-legacy14", "resnet-dynamo19"


def each(names, quick=cases.COMMITTED):
    """Runs a test for each model; all but the `quick` ones are slow."""
    marked = [pytest.param(name, marks=() if name in quick else pytest.mark.full) for name in names]
    return pytest.mark.parametrize("name", marked)


def a_third(names, turn, quick):
    """For a variation of a test that every model takes. Turns 0 to 2 together have each model."""
    return each([n for i, n in enumerate(names) if n in quick or i % 3 == turn], quick)


def each_shared(file):
    folders = sorted(path.parent for path in SHARED.glob(f"*/{file}"))
    absent = pytest.param(None, marks=pytest.mark.skip(reason=f"{SHARED} is absent"), id="absent")
    return pytest.mark.parametrize(
        "case", [pytest.param(f, id=f.name) for f in folders] or [absent]
    )


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Gives a model's file by name. One that is not committed is exported on first use."""
    folder = tmp_path_factory.mktemp("onnx")

    @functools.cache
    def find(name):
        if name in cases.COMMITTED:
            return COMMITTED / name / "model.onnx"
        if not (python := os.environ.get("MPK_REFERENCE_PYTHON")):
            pytest.skip("it needs MPK_REFERENCE_PYTHON")
        subprocess.run([python, ROOT / "test/reference/make_onnx.py", folder, name], check=True)
        return folder / name / "model.onnx"

    return find


@functools.cache
def generation_of(path):
    return oracle.Oracle(path).clear_generation()


def limit_of(name):
    return HALF if "f16" in name else PRECISE


def error(found, expected):
    expected = expected.astype(np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def assert_close(found, expected, limit):
    def types(arrays):
        return {name: (array.dtype, array.shape) for name, array in arrays.items()}

    assert types(found) == types(expected)
    errors = {name: error(found[name], array) for name, array in expected.items()}
    assert {name: value for name, value in errors.items() if not value < limit} == {}


def check_graph(mpkc, path, folder, limit, *options, **sizes):
    reference = oracle.Oracle(path)
    inputs = reference.sample(**sizes)
    assert_close(outputs_of(mpkc, path, inputs, folder, *options), reference.run(inputs), limit)


def generate(mpkc, path, expected, folder, *options):
    request = ["--ids", ",".join(map(str, expected.prompt)), "-n", len(expected.tokens)]
    logits = folder / "logits.npy"
    line = mpkc.json("run", path, *request, "--logits", logits, "--device", "virtual", *options)
    assert line["launches"] == 1
    return line["tokens"], np.load(logits)


def check_generation(mpkc, path, expected, folder, limit, *options):
    tokens, logits = generate(mpkc, path, expected, folder, "--precise", *options)
    assert tokens == expected.tokens
    assert_close({"logits": logits}, {"logits": expected.logits}, limit)


def test_the_committed_models_are_the_listed_ones():
    assert sorted(path.name for path in COMMITTED.iterdir()) == sorted(cases.COMMITTED)


@each(cases.TINY)
def test_a_graph_matches(mpkc, model, name, tmp_path):
    check_graph(mpkc, model(name), tmp_path, limit_of(name), "--precise")


@a_third(cases.TINY, 0, quick=[LLAMA, BERT, RESNET])
def test_a_graph_is_close_at_the_default_precision(mpkc, model, name, tmp_path):
    check_graph(mpkc, model(name), tmp_path, DEFAULT)


@a_third(BATCHED, 1, quick=[QWEN3, RESNET])
def test_a_graph_has_no_races(mpkc, model, name, tmp_path):
    check_graph(mpkc, model(name), tmp_path, limit_of(name), "--precise", *CHECKED, batch=2)


@a_third(DECODERS, 2, quick=[LLAMA, INT4])
def test_the_first_step_has_an_empty_past(mpkc, model, name, tmp_path):
    check_graph(mpkc, model(name), tmp_path, limit_of(name), "--precise", length=13, past=0)


@a_third(DECODERS, 0, quick=["genai-multi-head"])
def test_several_tokens_follow_a_past(mpkc, model, name, tmp_path):
    check_graph(mpkc, model(name), tmp_path, limit_of(name), "--precise", length=5)


@a_third(MASKED, 1, quick=[QWEN3, GPT2, INT4, BERT])
def test_padding_is_masked(mpkc, model, name, tmp_path):
    reference = oracle.Oracle(model(name))
    inputs = reference.sample(batch=2, padding=4)
    found = outputs_of(mpkc, model(name), inputs, tmp_path, "--precise")
    expected = reference.run(inputs)
    if name in cases.GENAI and cases.GENAI[name].attention == "GroupQueryAttention":
        # It leaves unspecified what is in a cache after the end of a shorter sequence.
        for present in (*found.values(), *expected.values()):
            if present.ndim == 4:
                present[-1, :, -4:] = 0
    assert_close(found, expected, limit_of(name))


@each(GENERATING)
def test_generation_matches(mpkc, model, name, tmp_path):
    check_generation(mpkc, model(name), generation_of(model(name)), tmp_path, limit_of(name))


@a_third(GENERATING, 2, quick=[LLAMA, GPT2])
def test_generation_is_close_at_the_default_precision(mpkc, model, name, tmp_path):
    expected = generation_of(model(name))
    tokens, logits = generate(mpkc, model(name), expected, tmp_path, *CHECKED)
    # After the first other token, rows have other inputs.
    differing = np.flatnonzero(np.not_equal(tokens, expected.tokens))
    rows = slice(differing[0] + 1 if differing.size else None)
    assert error(logits[rows], expected.logits[rows]) < DEFAULT


@each(WINDOWED)
def test_the_context_ends_at_a_window(mpkc, model, name, tmp_path):
    window, prompt = cases.MISTRAL["sliding_window"], [3, 1, 4, 1, 5]
    room = window - len(prompt)
    expected = oracle.Oracle(model(name)).generate(prompt, room)
    check_generation(mpkc, model(name), expected, tmp_path, PRECISE)
    request = ["--ids", ",".join(map(str, prompt)), "-n", room + 1, "--device", "virtual"]
    assert f"the context of {window};" in mpkc.refusal("run", model(name), *request)


def test_an_encoder_does_not_generate(mpkc, model):
    assert "--input" in mpkc.refusal("run", model(BERT), "--ids", "1,2,3")


@each(LLAMA_LIKE, quick=[LLAMA, QWEN3, "qwen2-anonymous-dynamo18"])
def test_nothing_of_a_llama_stays_generic(mpkc, model, name):
    assert mpkc.json("inspect", model(name))["generic"] == []


@each(INTERLEAVED)
def test_an_interleaved_rotary_alone_stays_generic(mpkc, model, name):
    queries_and_keys = 2 * cases.TINY[name].layers
    assert len(mpkc.json("inspect", model(name))["generic"]) == queries_and_keys


def test_inspect_lists_what_stayed_generic(mpkc, model):
    assert mpkc.json("inspect", model(GPT2))["generic"]
    line = mpkc.json("inspect", model(BERT), *shape_options(batch_size=2, sequence_length=9))
    assert line["operators"] and line["generic"]
    assert (len(line["inputs"]), len(line["outputs"])) == (3, 2)


def shape_options(**sizes):
    return [part for name, size in sizes.items() for part in ("--shape", f"{name}={size}")]


def test_a_dimension_that_nothing_gives_is_asked_for(mpkc, model, tmp_path):
    shapes = shape_options(batch_size=1)
    message = mpkc.refusal("compile", model(BERT), *shapes, "-o", tmp_path / "bert.mpk")
    assert "--shape" in message and "sequence_length" in message


FORMS = {"artifact": "model.mpk", "graph-json": "model.json", "graph-ir": "model.mlir"}
SLOW_FORMS = {"task-ir": "tasks.mlir"}
each_form = pytest.mark.parametrize(
    ("form", "file"),
    [*FORMS.items(), *(pytest.param(*pair, marks=pytest.mark.full) for pair in SLOW_FORMS.items())],
)


def emit(mpkc, path, form, emitted, *options):
    """Returns the options that run the emitted file. The later forms hold their precision."""
    mpkc("compile", path, "--emit", form, "--precise", *options, "-o", emitted)
    return ["--weights", path, *(["--precise"] if form.startswith("graph") else [])]


@each_form
@each([BERT, RESNET, "vit-sdpa-dynamo23"], quick=[BERT])
def test_an_emitted_graph_runs_again(mpkc, model, name, form, file, tmp_path):
    reference = oracle.Oracle(model(name))
    inputs = reference.sample(batch=2, length=9)
    shapes = shape_options(batch_size=2, **({"sequence_length": 9} if name == BERT else {}))
    options = emit(mpkc, model(name), form, tmp_path / file, *shapes)
    found = outputs_of(mpkc, tmp_path / file, inputs, tmp_path, *options)
    assert_close(found, reference.run(inputs), PRECISE)


@each_form
@each([QWEN3, GPT2, INT4, "llama3-sdpa-dynamo20"], quick=[QWEN3])
def test_an_emitted_decoder_generates_again(mpkc, model, name, form, file, tmp_path):
    options = emit(mpkc, model(name), form, tmp_path / file)
    expected = generation_of(model(name))
    tokens, logits = generate(mpkc, tmp_path / file, expected, tmp_path, *options)
    assert tokens == expected.tokens
    assert error(logits, expected.logits) < PRECISE


@each_shared("model.onnx")
def test_a_shared_graph_matches(mpkc, case, tmp_path):
    inputs, expected = (
        {path.stem: np.load(path) for path in (case / kind).iterdir()}
        for kind in ("inputs", "expected")
    )
    found = outputs_of(mpkc, case / "model.onnx", inputs, tmp_path, "--precise")
    assert_close(found, expected, PRECISE)


@each_shared("expected.json")
def test_a_shared_decoder_generates(mpkc, case, tmp_path):
    stored = json.loads((case / "expected.json").read_text())
    expected = oracle.Generation(stored["prompt"], stored["tokens"], np.load(case / "logits.npy"))
    check_generation(mpkc, case / "model.onnx", expected, tmp_path, PRECISE)


@pytest.mark.full
@pytest.mark.parametrize(("options", "limit"), [(["--precise"], PRECISE), ([], DEFAULT)])
def test_minilm(mpkc, options, limit, tmp_path):
    # In the hub's cache, the file is a symbolic link.
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    check_graph(mpkc, path, tmp_path, limit, *options, length=128, padding=9)


@pytest.mark.full
@pytest.mark.parametrize("name", ["distilgpt2", "resnet18"])
def test_a_real_graph_matches(mpkc, model, name, tmp_path):
    check_graph(mpkc, model(name), tmp_path, PRECISE, "--precise")


@pytest.mark.full
def test_distilgpt2_generates(mpkc, model, tmp_path):
    path = model("distilgpt2")
    check_generation(mpkc, path, generation_of(path), tmp_path, PRECISE)


@pytest.mark.full
def test_an_export_is_as_fast_as_its_checkpoint(mpkc, model):
    path = model("llama-wide")
    export, checkpoint = (
        mpkc.json("bench", source, "--context", 512, "--device", "virtual")["step_us"]
        for source in (path, path.with_name("checkpoint"))
    )
    assert export == pytest.approx(checkpoint, rel=0.05)


@each(["genai-int4-symmetric", "genai-int4-zero-points"], quick=["genai-int4-zero-points"])
def test_quantised_products_stay_quantised(mpkc, model, name):
    graph = mpkc("compile", model(name), "--emit", "graph-ir", "-o", "-").stdout
    products = sum(node.op_type == "MatMulNBits" for node in onnx.load(model(name)).graph.node)
    assert graph.count("graph.dequantize") >= products > 0
    assert ".derived" not in graph
