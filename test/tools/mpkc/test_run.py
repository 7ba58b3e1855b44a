import json
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

ROOT = Path(__file__).parents[3]
SMOLLM2 = json.loads((ROOT / "test/data/smollm2.json").read_text())
GPT2 = json.loads((ROOT / "test/data/gpt2.json").read_text())


@pytest.fixture
def run(artifact, checkpoint, expected):
    request = ["--ids", expected["ids"], "-n", 16]
    return ["run", artifact, "--weights", checkpoint, *request, "--sanitize"]


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_tokens_and_logits_are_transformers(mpkc, run, llama, expected, tmp_path):
    line = mpkc.json(*run, "--logits", tmp_path / "logits.npy")
    assert line == {
        "tokens": expected["tokens"],
        "finish_reason": "length",
        "device": "virtual",
        "launches": 1,
    }
    logits, reference = np.load(tmp_path / "logits.npy"), np.load(llama / "logits.npy")
    assert logits.dtype == np.float32
    assert np.linalg.norm(logits - reference) < 1e-4 * np.linalg.norm(reference)


def test_only_auto_announces_the_virtual_gpu(mpkc, run, expected):
    run.remove("--sanitize")
    result = mpkc(*run)
    assert result.stdout == ",".join(map(str, expected["tokens"])) + "\n"
    assert "virtual GPU" in result.stderr
    assert mpkc(*run, "--device", "virtual").stderr == ""
    assert mpkc(*run, "--device", "cuda", status=1).stdout == ""


def test_stop_tokens_come_from_the_generation_config_first(mpkc, run, checkpoint, expected):
    tokens = expected["tokens"]
    late = next(token for token in tokens if token != tokens[0])
    edit(checkpoint / "config.json", eos_token_id=tokens[0])
    assert mpkc.json(*run)["tokens"] == tokens[:1]
    edit(checkpoint / "generation_config.json", eos_token_id=[9999, late])
    line = mpkc.json(*run)
    assert (line["tokens"], line["finish_reason"]) == (tokens[: tokens.index(late) + 1], "stop")
    assert mpkc.json(*run, "--ignore-eos")["tokens"] == tokens


def test_text_leaves_out_the_stop_token(mpkc, artifact, checkpoint):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(checkpoint / "tokenizer.json"))
    run = ["run", artifact, "--weights", checkpoint, "-n", 12, "--prompt", "- naïve", "--sanitize"]
    tokens = mpkc.json(*run)["tokens"]
    edit(checkpoint / "generation_config.json", eos_token_id=tokens[-1])
    text = tokenizer.decode(tokens[: tokens.index(tokens[-1])])
    assert mpkc.json(*run)["text"] == text
    assert mpkc(*run).stdout.splitlines() == (text + "\n").splitlines()


def test_the_example_graph_runs(mpkc, llama):
    graph = ROOT / "models/tiny-decoder.json"
    line = mpkc.json("run", graph, "--weights", llama, "--ids", 1, "-n", 3, "--sanitize")
    assert len(line["tokens"]) == 3


def test_every_interleaving_gives_the_same_bits(mpkc, run, tmp_path):
    for seed in range(1, 5):
        mpkc(*run, "--interleaving", seed, "--logits", tmp_path / f"{seed}.npy")
    mpkc(*run[:-1], "--logits", tmp_path / "plain.npy")
    assert len({path.read_bytes() for path in tmp_path.glob("*.npy")}) == 1


def test_logits_that_are_not_finite_fail_the_run(mpkc, run, checkpoint, tmp_path):
    weights = checkpoint / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2] + b"\xc0\xff")
    result = mpkc(*run, "--json", "--logits", tmp_path / "logits.npy", status=1)
    assert "NaN or infinite" in result.stderr
    assert (result.stdout, list(tmp_path.glob("*.npy"))) == ("", [])


def test_ctrl_c_ends_a_run_cleanly(mpkc, run, tmp_path):
    run[run.index("-n") + 1] = 1000
    command = [mpkc.program, *map(str, run), "--logits", tmp_path / "logits.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        first = os.read(process.stdout.fileno(), 1)
        process.send_signal(signal.SIGINT)
        rest, messages = process.communicate()
    assert (process.returncode, messages) == (130, b"mpkc: the run was interrupted\n")
    assert re.fullmatch(rb"\d+(,\d+){0,998}\n", first + rest)
    assert not (tmp_path / "logits.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs --prompt TEXT, --ids"),
        (["--ids", "1,,2"], "item 2"),
        (["--ids", "-1"], "item 1"),
        (["--ids", 256], "token id 256 is outside"),
        (["--ids", 1, "-n", 1024], "do not fit the context of 1024"),
        (["--ids", 1, "--prefill-chunk", 8193], "--prefill-chunk is 8193"),
        (["--ids", 1, "--device", "tpu"], "--device is 'tpu'"),
        (["--ids", 1, "--logits", "/nowhere/a.npy"], "/nowhere"),
        (["--ids", 1, "--logits", "-"], "--logits needs a file"),
        (["--ids", 1, "--sanitize", "--device", "cuda"], "runs on the virtual GPU"),
        (["--ids", 1, "--interleaving", 2], "is for --sanitize"),
        (["--ids", 1, "--beams", 1], "'--beams' was not expected"),
        (["--prompt", "hello"], "needs a tokenizer"),
    ],
)
def test_a_wrong_request_is_refused_before_compiling(mpkc, llama, arguments, message):
    assert message in mpkc.refusal("run", llama, *arguments, MPKC_NVRTC="/nowhere")


def test_weights_must_be_named_and_must_match(mpkc, artifact, llama):
    assert "--weights" in mpkc.refusal("run", artifact, "--ids", 1)
    other = llama.with_name("qwen3-odd")
    message = mpkc.refusal("run", artifact, "--weights", other, "--ids", 1)
    assert "'model.embed_tokens.weight' is bf16 [257, 67]" in message


def test_a_real_checkpoint_in_default_precision(mpkc):
    case = SMOLLM2["cases"][0]
    line = mpkc.json("run", SMOLLM2["model"], "--prompt", case["prompt"], "-n", 2)
    assert (line["tokens"], line["launches"]) == (case["tokens"][:2], 1)
    assert line["text"].startswith(" Paris")


@pytest.mark.full
@pytest.mark.parametrize("stored", [SMOLLM2, GPT2], ids=["smollm2", "gpt2"])
def test_a_real_checkpoint_gives_transformers_tokens(mpkc, stored):
    def generate(case, count):
        options = ["--prompt", case["prompt"], "-n", count, "--precise", "--ignore-eos"]
        return mpkc.json("run", stored["model"], *options)

    first, *others = stored["cases"]
    line = generate(first, 64)
    assert (line["tokens"], line["text"]) == (first["tokens"], first["text"])
    for case in others:
        assert generate(case, 8)["tokens"] == case["tokens"][:8]
