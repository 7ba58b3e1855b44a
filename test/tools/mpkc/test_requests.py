"""`mpkc run` with several requests, and with sampling."""

import json
import signal
import subprocess

import pytest


@pytest.fixture
def run(mpkc, artifact, llama):
    return lambda *options: mpkc.lines("run", artifact, "--weights", llama, "-n", 5, *options)


def write_requests(path, requests):
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return path


def test_each_request_gets_what_it_gets_alone_in_one_launch(run, expected, tmp_path):
    requests = [
        {"ids": expected["prompt"], "max_tokens": 16},
        {"ids": [1, 2], "temperature": 2, "top_k": 50, "top_p": 0.9, "seed": 2**64 - 1},
        {"ids": [1, 2], "temperature": 2, "max_tokens": 4.0},
        {"ids": [3], "max_tokens": 1},
    ]
    path = write_requests(tmp_path / "requests.jsonl", requests)
    lines = run("--requests", path, "--max-batch", 3, "--prefill-chunk", 4, "--sanitize")
    assert [line["launches"] for line in lines] == [1] * 4
    assert [len(line["tokens"]) for line in lines] == [16, 5, 4, 1]
    assert lines[0]["tokens"] == expected["tokens"]
    sampling = ["--temperature", 2, "--top-k", 50, "--top-p", 0.9, "--seed"]
    assert run("--ids", "1,2", *sampling, 2**64 - 1) == lines[1:2]
    assert run("--ids", "1,2", *sampling, 7) != lines[1:2]
    assert run("--ids", "1,2", "--temperature", 2, "--top-p", 0) == run("--ids", "1,2")
    assert run("--requests", path) == lines
    assert run("--requests", path, "--max-batch", 64, "--kv-memory", "32KiB") == lines


def test_plain_output_is_in_input_order_whatever_the_line_ends(
    mpkc, artifact, llama, run, tmp_path
):
    path = tmp_path / "from windows.jsonl"
    path.write_bytes(b'\xef\xbb\xbf{"ids": [1]}\r\n\r\n  \n{"ids": [2], "max_tokens": 1}')
    options = ["--requests", path, "--max-batch", 2]
    result = mpkc("run", artifact, "--weights", llama, "-n", 5, "--device", "virtual", *options)
    assert result.stdout.split() == [",".join(map(str, line["tokens"])) for line in run(*options)]
    assert result.stderr == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"ids": [256]}', "token id 256"),
        ('{"ids": []}', "empty"),
        ('{"ids": [1], "max_tokens": 1024}', "do not fit the context"),
        ('{"ids": [1], "max_tokens": 40}', "raise --kv-memory"),
        ('{"ids": [1], "prompt": "a"}', "not both"),
        ('{"ids": [1], "max_token": 2}', "max_token"),
        ('{"ids": [1], "top_p": 2}', "top_p: expected 0 to 1"),
        ('{"ids": [1], "temperature": "hot"}', "temperature"),
        (
            '{"ids": [1], "top_k": 5}',
            'top_k has no effect without a temperature; add "temperature"',
        ),
        ('{"ids": [1], "top_p": 0.5}', "top_p has no effect"),
        ("[1]", "object"),
        ("{", ""),
    ],
)
def test_a_wrong_line_is_named_before_anything_runs(mpkc, artifact, llama, tmp_path, line, message):
    path = tmp_path / "requests.jsonl"
    path.write_text('{"ids": [1]}\n\n' + line)
    options = ["--requests", path, "-n", 2, "--kv-memory", "32K"]
    refusal = mpkc.refusal("run", artifact, "--weights", llama, *options)
    assert f"{path}:3" in refusal
    assert message in refusal


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--temperature", "-1"], "--temperature is -1"),
        (["--temperature", "warm"], "--temperature is 'warm'"),
        (["--top-p", "1.5"], "--top-p is 1.5"),
        (["--top-k", "-1"], "--top-k is '-1'"),
        (["--top-k", "5"], "--top-k has no effect without a temperature; add --temperature"),
        (["--top-p", "0.5"], "--top-p has no effect"),
        (["--seed", "-1"], "--seed is '-1'"),
        (["--kv-memory", "lots"], "--kv-memory is 'lots'"),
        (["--max-batch", "65"], "--max-batch is 65"),
    ],
)
def test_wrong_options_are_refused(mpkc, artifact, llama, options, message):
    assert message in mpkc.refusal("run", artifact, "--weights", llama, "--ids", 1, *options)


def test_limits_that_keep_every_token_need_no_temperature(mpkc, artifact, llama, expected):
    request = ["--ids", expected["ids"], "-n", 2, "--top-k", 0, "--top-p", 1]
    line = mpkc.json("run", artifact, "--weights", llama, *request)
    assert line["tokens"] == expected["tokens"][:2]


def test_the_temperature_may_come_from_either_place(run, tmp_path):
    def from_file(line, *options):
        path = write_requests(tmp_path / "requests.jsonl", [{"ids": [1]} | line])
        return run("--requests", path, *options)

    drawn = from_file({"top_k": 9}, "--temperature", 5)
    assert from_file({"temperature": 5}, "--top-k", 9) == drawn
    assert from_file({"temperature": 0}, "--top-k", 9) == run("--ids", 1) != drawn


@pytest.mark.parametrize("form", [["--json"], [], ["--score", "--json"]], ids=str)
def test_a_finished_result_outlasts_the_process(mpkc, artifact, llama, expected, tmp_path, form):
    first = {"ids": expected["prompt"], "max_tokens": 2}
    path = write_requests(tmp_path / "requests.jsonl", [first] + [{"ids": [1] * 1000}] * 200)
    command = [mpkc.program, "run", artifact, "--weights", llama, "--requests", path, *form]
    command += [] if "--score" in form else ["-n", "24"]
    with subprocess.Popen(command, env=mpkc.environment, stdout=subprocess.PIPE) as process:
        line = process.stdout.readline().decode()
        process.terminate()
        assert process.wait() == -signal.SIGTERM
        assert process.stdout.read().count(b"\n") < 100
    tokens = json.loads(line)["tokens"] if form else json.loads(f"[{line}]")
    assert tokens == (expected["prompt"] if "--score" in form else expected["tokens"][:2])


def test_a_file_without_requests_is_refused_and_none_is_overwritten(mpkc, llama, tmp_path):
    path = write_requests(tmp_path / "requests.jsonl", [])
    assert "no requests" in mpkc.refusal("run", llama, "--requests", path)
    assert "cannot read" in mpkc.refusal("run", llama, "--requests", tmp_path)
    path.write_text('{"ids": [1]}', encoding="utf-16")
    assert "UTF-16" in mpkc.refusal("run", llama, "--requests", path)
    write_requests(path, [{"ids": [1]}])
    assert "destroy" in mpkc.refusal("run", llama, "--requests", path, "--logits", path)


def test_a_request_that_fails_lets_those_before_it_finish(
    mpkc, artifact, checkpoint, expected, tmp_path
):
    spoiled = min(set(range(256)) - set(expected["prompt"] + expected["tokens"]))
    weights = bytearray((checkpoint / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(weights[:8], "little")
    table = json.loads(weights[8:start])["model.embed_tokens.weight"]
    at = start + table["data_offsets"][0] + 2 * spoiled * table["shape"][1]
    weights[at : at + 2] = b"\xff\x7f"
    (checkpoint / "model.safetensors").write_bytes(weights)

    requests = [{"ids": expected["prompt"], "max_tokens": 16}, {"ids": [spoiled]}]
    options = ["--requests", write_requests(tmp_path / "requests.jsonl", requests), "--json"]
    result = mpkc("run", artifact, "--weights", checkpoint, "--max-batch", 2, *options, status=1)
    assert json.loads(result.stdout)["tokens"] == expected["tokens"]
    assert "request 2: the logits at position 0" in result.stderr
