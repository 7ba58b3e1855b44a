"""The tiny Llama that most tests run. With one set of options, its kernel compiles once."""

import json
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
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


def load_weights():
    """Copies, which are aligned."""
    from safetensors.torch import load_file

    return {name: each.clone() for name, each in load_file(LLAMA / "model.safetensors").items()}


def greedy(reference, prompt, count):
    import torch

    return reference.generate(torch.tensor([prompt]), max_new_tokens=count)[0, -count:].tolist()
