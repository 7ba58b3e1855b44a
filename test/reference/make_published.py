"""Writes transformers' float32 greedy continuations and scores by published models.

End-of-sequence tokens do not stop a run, and they stay in its `text`.
"""

import argparse
import itertools
from pathlib import Path

import common
import torch
import transformers

DATA = Path(__file__).parents[1] / "data"
MODELS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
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


def scores(model, tokenizer):
    ids = torch.tensor(tokenizer.encode((DATA / "passage.txt").read_text().strip()))
    logprobs = model(ids[None]).logits[0, :-1].double().log_softmax(-1).gather(1, ids[1:, None])
    return {"tokens": ids.tolist(), "logprobs": [round(x, 7) for x in logprobs[:, 0].tolist()]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODELS)
    name = parser.parse_args().name
    common.set_up()
    model = common.load(MODELS[name], torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[name])
    expected = {
        "model": MODELS[name],
        "transformers": transformers.__version__,
        "cases": [continuation(model, tokenizer, prompt) for prompt in PROMPTS],
        "passage": scores(model, tokenizer),
    }
    common.write_json(DATA / f"{name}.json", expected)


if __name__ == "__main__":
    main()
