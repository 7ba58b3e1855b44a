"""Writes transformers' float32 greedy continuations by SmolLM2-135M-Instruct.

End-of-sequence tokens do not stop a run, and they stay in its `text`.
"""

import argparse
import itertools
from pathlib import Path

import common
import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 64
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n    ",
    "In 1905, a clerk in Zürich’s café wrote: “Light",
]


def continuation(model, tokenizer, prompt):
    ids = tokenizer.encode(prompt)
    rows = list(itertools.islice(common.greedy_steps(model, ids), NEW_TOKENS))
    tokens = [int(row.argmax()) for row in rows]
    return {
        "prompt": prompt,
        "ids": ids,
        "tokens": tokens,
        "text": tokenizer.decode(tokens, clean_up_tokenization_spaces=False),
        "min_margin": round(min(map(common.margin, rows)), 5),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    default_output = Path(__file__).parents[1] / "data/smollm2.json"
    parser.add_argument("--output", type=Path, default=default_output)
    arguments = parser.parse_args()
    common.set_up()
    model = common.load(MODEL, torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    cases = [continuation(model, tokenizer, prompt) for prompt in PROMPTS]
    common.write_json(
        arguments.output, {"model": MODEL, "transformers": transformers.__version__, "cases": cases}
    )


if __name__ == "__main__":
    main()
