"""Writes two layers of a public model's widths, with random weights and a random KV cache.

Beside the checkpoint:
  cache.safetensors  bfloat16 `keys.L` (as after rotary) and `values.L` for each layer L, of shape
                     [4096, KV heads, head size]
  expected.json      `ids`, the 64 tokens at positions 4096 and on, and `bf16_error_by_row`, the
                     relative L2 error of transformers' bfloat16 run for each of them
  logits.npy         the float32 run, [64, vocabulary]; row i is the output for ids[i]
  prompt.json        `ids`, a prompt of 4,097 tokens, and `bf16_error_by_row` for its `rows`
  prompt.npy         the float32 logits of those rows
"""

import argparse
from pathlib import Path

import common
import numpy as np
import torch
import transformers
from safetensors.torch import save_file

LAYERS = 2
VOCABULARY = 1000
CACHED = 4096
ROWS = 64
PROMPT_LENGTHS = [1, 65, 1000, 4097]
SHAPES = {
    "qwen3-8b": {
        "model_type": "qwen3",
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "max_position_embeddings": 40960,
        "rms_norm_eps": 1e-6,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    },
    "llama-3.2-1b": {
        "model_type": "llama",
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "max_position_embeddings": 131072,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 5e5,
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    },
}

# Cached keys are smaller than new ones, or 4,096 positions would drown the 64. Cached values are
# larger, because the softmax averages many of them.
CACHED_DEVIATIONS = {"keys": 1.3, "values": 4.0}


def write_checkpoint(shape, rng, folder):
    config = {**shape, "num_hidden_layers": LAYERS, "vocab_size": VOCABULARY}
    model = common.build(config, torch.bfloat16)
    common.randomize(model, rng)
    model.save_pretrained(folder)


def random_cache(shape, rng):
    size = (CACHED, shape["num_key_value_heads"], shape["head_dim"])
    return {
        f"{kind}.{layer}": common.normal(rng, size, deviation).bfloat16()
        for layer in range(LAYERS)
        for kind, deviation in CACHED_DEVIATIONS.items()
    }


def logits_after(cache, ids, model):
    past = transformers.DynamicCache()
    for layer in range(LAYERS):
        keys, values = (
            cache[f"{kind}.{layer}"].transpose(0, 1)[None].to(model.dtype)
            for kind in ("keys", "values")
        )
        past.update(keys, values, layer)
    return model(torch.tensor([ids]), cache=past).logits[0]


def write_prompt(rng, folder):
    ids = rng.integers(VOCABULARY, size=max(PROMPT_LENGTHS)).tolist()
    rows = [length - 1 for length in PROMPT_LENGTHS]
    logits, rounded = (
        common.load(folder, dtype)(torch.tensor([ids])).logits[0, rows]
        for dtype in (torch.float32, torch.bfloat16)
    )
    np.save(folder / "prompt.npy", logits.numpy())
    errors = common.relative_error(rounded, logits, dim=1).tolist()
    common.write_json(
        folder / "prompt.json", {"ids": ids, "rows": rows, "bf16_error_by_row": errors}
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    shape, folder = SHAPES[arguments.name], arguments.output
    common.set_up()

    rng = np.random.default_rng(0)
    write_checkpoint(shape, rng, folder)
    cache = random_cache(shape, rng)
    save_file(cache, folder / "cache.safetensors")
    ids = rng.integers(VOCABULARY, size=ROWS).tolist()

    logits = logits_after(cache, ids, common.load(folder, torch.float32))
    rounded = logits_after(cache, ids, common.load(folder, torch.bfloat16))
    errors = common.relative_error(rounded, logits, dim=1).tolist()
    np.save(folder / "logits.npy", logits.numpy())
    expected = {
        "ids": ids,
        "bf16_error_by_row": [round(error, 6) for error in errors],
        "transformers": transformers.__version__,
    }
    common.write_json(folder / "expected.json", expected)
    write_prompt(rng, folder)
    print(f"{arguments.name}: rows in bfloat16 are {min(errors):.2%} to {max(errors):.2%} off")


if __name__ == "__main__":
    main()
