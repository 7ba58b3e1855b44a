"""Keeping the kernel of a timed step, and modelling it again."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TARGET = {"arch": "sm_90", "sm_count": 8, "max_dynamic_smem_per_block_bytes": 232448}
# A launch scatters by a microsecond or two, so the step must be long enough for a comparison.
SMALL = {"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 4096, "vocab_size": 512}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "tie_word_embeddings": True}
SMALL |= {"bos_token_id": 1, "eos_token_id": 2}
STEP = {"name": "small", "model": "llama-3.2-1b", "changes": SMALL, "options": ["--max-rows", "8"]}
STEP |= {"choices": {}, "batch": 2, "context": 100}


@pytest.fixture
def run(mpkc):
    def call(program, *arguments, status=0):
        command = [*program, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, env=mpkc.environment)
        assert result.returncode == status, result.stderr
        return result

    return call


@pytest.fixture
def step(mpkc, tmp_path):
    """STEP as a card would report it that is not built in."""
    config = json.loads((ROOT / "models/shapes/llama-3.2-1b.json").read_text()) | SMALL
    (tmp_path / "small.json").write_text(json.dumps(config))
    (tmp_path / "card.json").write_text(json.dumps(TARGET | {"name": "A card"}))
    options = [*STEP["options"], "--target", tmp_path / "card.json", "-o", tmp_path / "small.mpk"]
    return STEP | mpkc.json("compile", tmp_path / "small.json", *options)


@pytest.fixture
def keep(run, step, build_dir, tmp_path):
    """It runs in a repository of its own, which has one commit and no changes."""
    root = tmp_path / "repository"
    for name in ("tools/replay/keep.py", "models/shapes/llama-3.2-1b.json"):
        (root / name).parent.mkdir(parents=True)
        (root / name).write_bytes((ROOT / name).read_bytes())
    git = ["git", "-C", str(root), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run(git, *command)
    commit = run(git, "rev-parse", "HEAD").stdout.strip()

    def call(status=0, **changes):
        content = {"format": "mpk.measurements", "commit": commit, "dirty": False}
        content |= {"timing": "measured", "gpu": "A card", "target": None, "probes": TARGET}
        content |= {"self_test_passed": True, "steps": [step]} | changes
        (tmp_path / "measurements.json").write_text(json.dumps(content))
        script = [sys.executable, str(root / "tools/replay/keep.py")]
        return run(script, tmp_path / "measurements.json", "--build", build_dir, status=status)

    call.root = root
    return call


def test_a_kept_step_takes_as_long_as_bench_says(mpkc, keep, run, build_dir, tmp_path):
    keep()
    (folder,) = (keep.root / "test/data/measured").iterdir()
    target = ["--target", folder / "target.json"]
    replayed = run([build_dir / "bin/mpk-replay"], "time", folder / "small.rec", *target).stdout

    workload = ["--batch", STEP["batch"], "--context", STEP["context"], "--device", "virtual"]
    timed = mpkc.json("bench", tmp_path / "small.json", *STEP["options"], *workload, *target)
    assert float(replayed) == pytest.approx(timed["step_us"], rel=0.03)
    assert "has these measurements already" in keep(status=1).stderr
    assert keep(steps=[]).stdout.strip() == f"{folder}-2"


def test_a_step_is_recorded_on_the_kernel_that_the_card_ran_or_not_at_all(keep, step):
    steps = [step | {"name": "edited", "tasks": 1}, step | {"name": "portable", "target": "any"}]
    result = keep(steps=steps)
    assert "edited has no recording: the card ran a kernel with other tasks" in result.stderr
    assert "portable has no recording: its kernel was compiled for any" in result.stderr
    assert not list(keep.root.rglob("*.rec"))


def test_only_a_cards_times_of_these_very_kernels_are_kept(keep):
    assert "modelled" in keep(status=1, timing="modelled").stderr
    assert "self-test failed" in keep(status=1, self_test_passed=False).stderr
    assert "`probes`" in keep(status=1, probes=None).stderr
    assert "is not a report's" in keep(status=1, format="mpk.report").stderr
    assert "not committed" in keep(status=1, dirty=True).stderr
    (keep.root / "models/shapes/llama-3.2-1b.json").write_text("{}")
    assert "may have changed" in keep(status=1).stderr
    assert not (keep.root / "test").exists()


def test_a_damaged_recording_is_refused(run, build_dir, tmp_path):
    whole = next((ROOT / "test/data/measured").glob("*/*.rec")).read_bytes()
    for content in (whole[: len(whole) // 2], b"", b"text"):
        (tmp_path / "bad.rec").write_bytes(content)
        result = run([build_dir / "bin/mpk-replay"], "time", tmp_path / "bad.rec", status=2)
        assert "bad.rec is not a recording" in result.stderr
