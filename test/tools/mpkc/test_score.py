import json
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parents[2] / "data"
SMALL = ["--workers", 3, "--max-rows", 8, "--precise"]


def logprobs_of(case):
    """Transformers', for the tokens that it generated."""
    logits = np.load(case / "logits.npy").astype(np.float64)
    return logits.max(axis=1) - np.log(np.exp(logits).sum(axis=1))


def ids_of(case):
    expected = json.loads((case / "expected.json").read_text())
    return expected["prompt"] + expected["tokens"]


def test_scores_are_transformers(mpkc, artifact, llama):
    ids = ids_of(llama)
    request = ["run", artifact, "--weights", llama, "--score", "--ids", ",".join(map(str, ids))]
    line = mpkc.json(*request, "--sanitize")
    assert line["tokens"] == ids
    assert len(line["logprobs"]) == len(ids) - 1
    expected = logprobs_of(llama)
    np.testing.assert_allclose(line["logprobs"][-len(expected) :], expected, atol=1e-5)
    assert line["perplexity"] == pytest.approx(np.exp(-np.mean(line["logprobs"])))
    assert mpkc.json(*request, "--prefill-chunk", 3) == line
    table = mpkc(*request).stdout.splitlines()
    assert table[1].split() == [str(ids[1]), f"{line['logprobs'][0]:.4f}"]
    assert table[-1].startswith(f"perplexity {line['perplexity']:.6g} over {len(ids) - 1} tokens")


def test_each_text_of_a_file_is_scored_alone(mpkc, tmp_path):
    # A longer text would change this model's rotary for the shorter one, if they were mixed up.
    case = DATA / "checkpoints/phi3-longrope-short-v4"
    texts = [list(range(70)), ids_of(case)]
    (tmp_path / "texts.jsonl").write_text("\n".join(json.dumps({"ids": ids}) for ids in texts))
    lines = mpkc.lines("run", case, "--score", "--requests", tmp_path / "texts.jsonl", *SMALL)
    assert [line["tokens"] for line in lines] == texts
    expected = logprobs_of(case)
    np.testing.assert_allclose(lines[1]["logprobs"][-len(expected) :], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ids", "5"], "--score needs 2 to"),
        (["--ids", "1,2,3", "--max-context", 2], "--score needs 2 to 2 tokens"),
        (["--ids", "1,99999"], "token id 99999 is outside"),
        (["--ids", "1,2", "-n", 3], "excludes"),
    ],
)
def test_a_wrong_call_is_refused(mpkc, llama, arguments, message):
    assert message in mpkc.refusal("run", llama, "--score", *arguments)


@pytest.mark.full
@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_a_real_checkpoint_scores_as_in_transformers(mpkc, name):
    published = json.loads((DATA / f"{name}.json").read_text())
    text = (DATA / "passage.txt").read_text().strip()
    line = mpkc.json("run", published["model"], "--score", "--precise", "--prompt", text)
    expected = np.array(published["passage"]["logprobs"])
    assert line["tokens"] == published["passage"]["tokens"]
    assert line["perplexity"] == pytest.approx(np.exp(-expected.mean()), rel=1e-5)
    assert np.linalg.norm(line["logprobs"] - expected) < 1e-5 * np.linalg.norm(expected)
