"""The tiny Llama that most tests run. With one set of options, its kernel compiles once."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("MPK_BUILD_DIR", ROOT / "build")).resolve()
CHECKPOINTS = ROOT / "test/data/checkpoints"
LLAMA = CHECKPOINTS / "llama"
SMALL = {"workers": 2, "max_rows": 8, "precise": True}
SMALL_FLAGS = ["--workers", "2", "--max-rows", "8", "--precise"]


def expected(checkpoint):
    case = json.loads((checkpoint / "expected.json").read_text())
    return case["prompt"], case["tokens"], np.load(checkpoint / "logits.npy")


PROMPT, TOKENS, LOGITS = expected(LLAMA)


def assert_precise(found, wanted):
    found, wanted = np.asarray(found, np.float64), np.asarray(wanted, np.float64)
    assert found.shape == wanted.shape
    assert np.linalg.norm(found - wanted) < 1e-4 * np.linalg.norm(wanted)


def run_mpkc(*arguments, status=0):
    """The command on the virtual GPU, for tests that compare it with transformers."""
    command = [BUILD / "bin/mpkc", *map(str, arguments), "--device", "virtual"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert result.returncode == status, result.stderr
    return result


def load_weights():
    """Copies, which are aligned."""
    from safetensors.torch import load_file

    return {name: each.clone() for name, each in load_file(LLAMA / "model.safetensors").items()}


def greedy(reference, prompt, count):
    import torch

    return reference.generate(torch.tensor([prompt]), max_new_tokens=count)[0, -count:].tolist()
