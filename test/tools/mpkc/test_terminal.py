"""What a person at a terminal gets: progress and suggestions."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess

import pytest


def watch(mpkc, arguments, until):
    """What a terminal gets of standard error, if Ctrl-C follows once `until` has been shown."""
    ours, theirs = pty.openpty()
    # A shell's background job ignores SIGINT, and its children inherit that.
    command = ["env", "--default-signal=INT", mpkc.program, *map(str, arguments)]
    environment = mpkc.environment | {"TERM": "xterm"}
    shown = ""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment
    ) as run:
        os.close(theirs)
        while until not in shown:
            shown += os.read(ours, 4096).decode()
        run.send_signal(signal.SIGINT)
        # Reading fails once the other end is closed.
        with contextlib.suppress(OSError):
            while True:
                shown += os.read(ours, 4096).decode()
    os.close(ours)
    return shown


def test_a_long_run_shows_its_tokens_and_erases_the_line(mpkc, artifact, llama):
    run = ["run", artifact, "--weights", llama, "--ids", 1, "-n", 1000, "--sanitize", "--json"]
    shown = watch(mpkc, run, until=" of at most 1000 tokens [0:")
    assert "\rmpkc: generating: " in shown
    assert shown.endswith("\r\033[Kmpkc: the run was interrupted\r\n")


def test_tuning_shows_its_trials(mpkc, llama, tmp_path):
    shown = watch(mpkc, ["tune", llama, "-o", tmp_path / "t.json"], until="of the budget left")
    assert re.search(r"\rmpkc: trial \d+, with \d{1,3} s of the budget left", shown)


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (["complie"], "compile"),
        (["benchmark"], "bench"),
        (["--verison"], "--version"),
        (["run", "m", "--promt", "Hi"], "--prompt"),
        (["run", "--max_tokens", "3", "m"], "--max-tokens"),
        (["run", "m", "--max-new-tokens=3"], "--max-tokens"),
        (["run", "m", "--temp", "1"], "--temperature"),
        (["run", "m", "--ids", "1", "--device", "CUDA"], "cuda"),
        (["compile", "m", "-o", "-", "--emit", "task_ir"], "task-ir"),
        (["inspect", "m", "--target", "H100"], "h100"),
        (["inspect", "m", "--target", "4090"], "rtx4090"),
        (["inspect", "m", "--target", "l40"], "l40s"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(mpkc, llama, arguments, meant):
    arguments = [llama if word == "m" else word for word in arguments]
    assert f"(did you mean '{meant}'?)" in mpkc.refusal(*arguments)


def test_a_word_like_no_other_gets_none(mpkc, llama):
    assert "did you mean" not in mpkc.refusal("inspect", llama, "--target", "abacus")


def test_a_message_quotes_a_file_harmlessly(mpkc, llama, tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps({"\033[31m" + "é" * 100000: 1}))
    message = mpkc.refusal("run", llama, "--requests", tmp_path / "r.jsonl")
    assert "\\x1B[31mé" in message
    assert len(message) < 5000
