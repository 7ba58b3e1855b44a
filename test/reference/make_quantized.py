"""Writes tiny quantised checkpoints, and single matrices, packed by each format's own package.

A checkpoint's folder is as make_checkpoints.py writes it. Its logits are those of transformers in
float32, on the weights that the package unpacks. It needs tools/requirements/quantizers.txt.
"""

import argparse
import json
import re
import shutil
import tempfile
import zlib
from pathlib import Path

import common
import numpy as np
import torch
import transformers
from make_checkpoints import clear_greedy_run, forced_logits, routes_clearly
from quantized_cases import CASES, MATRICES
from safetensors.torch import load_file, save_file

MAX_DRAWS = 50
PROMPTS_PER_DRAW = 100


def save(tensors, path):
    contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
    save_file(contiguous, path, metadata={"format": "pt"})


def uneven(weights):
    """Makes neighbouring scales differ, so that taking the wrong one shows."""
    rows, depth = (1 + 0.4 * torch.cos(torch.arange(n) / 7) for n in weights.shape)
    return weights * rows[:, None] * depth


def draw_tensor(name, shape, rng):
    """As common.randomize does, but under a file's names, where each expert has its own tensors."""
    if len(shape) == 1:
        return name.endswith("norm.weight") + common.normal(rng, shape, 0.3)
    if "embed_tokens" in name:
        return common.normal(rng, shape, 1)
    gain = 2 if "lm_head" in name or "k_proj" in name else 1
    return common.normal(rng, shape, gain / shape[1] ** 0.5)


def draw_weights(case, folder, rng):
    """Saves a model of unpacked weights in the folder, and returns the packed tensors."""
    common.build(case.model.config(), case.model.dtype).save_pretrained(folder)
    stored = load_file(folder / "model.safetensors")
    plain = {name: draw_tensor(name, tuple(stored[name].shape), rng) for name in sorted(stored)}
    packed = {}
    for name, tensor in plain.items():
        module = name.removesuffix(".weight")
        if re.fullmatch(case.modules, module):
            parts, plain[name] = case.pack(module, uneven(tensor))
            packed.update({f"{module}.{part}": value for part, value in parts.items()})
        else:
            packed[name] = plain[name] = tensor.to(case.model.dtype)
    save(plain, folder / "model.safetensors")
    return packed


def draw(name, case, scratch):
    """Draws weights and a prompt until their greedy run is clear."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    for _ in range(MAX_DRAWS):
        packed = draw_weights(case, scratch, rng)
        model = common.load(scratch, torch.float32)
        for _ in range(PROMPTS_PER_DRAW):
            prompt = rng.integers(case.model.vocabulary, size=case.model.prompt_length).tolist()
            logits = clear_greedy_run(case.model, model, prompt)
            if logits is not None and routes_clearly(model, prompt + logits.argmax(1).tolist()):
                return packed, prompt, logits
    raise RuntimeError(f"{name}: none of {MAX_DRAWS} draws has a clear greedy run")


def make_checkpoint(name, folder):
    case = CASES[name]
    with tempfile.TemporaryDirectory() as scratch:
        packed, prompt, logits = draw(name, case, Path(scratch))
        tokens = logits.argmax(1).tolist()
        bf16_logits = forced_logits(common.load(scratch, torch.bfloat16), prompt + tokens[:-1])
        config = json.loads(Path(scratch, "config.json").read_text())

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    save(packed, folder / "model.safetensors")
    config["quantization_config"] = case.settings
    (folder / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    np.save(folder / "logits.npy", logits.numpy())
    expected = {
        "prompt": prompt,
        "tokens": tokens,
        "min_margin": round(min(map(common.margin, logits)), 5),
        "bf16_error": round(float(common.relative_error(bf16_logits, logits)), 6),
        "transformers": transformers.__version__,
    }
    common.write_json(folder / "expected.json", expected)
    print(f"{name}: bfloat16 is {expected['bf16_error']:.2%} off")


def make_matrices(folder):
    """NAME.0, NAME.1 and so on are a matrix's tensors, and NAME holds the unpacked weights."""
    tensors = {}
    for name, (stored, pack) in MATRICES.items():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        parts, tensors[name] = pack(
            uneven(common.normal(rng, (stored["rows"], stored["depth"]), 1))
        )
        if not stored.get("reordered"):
            parts.pop("g_idx", None)
        tensors.update({f"{name}.{index}": part for index, part in enumerate(parts.values())})
    folder.mkdir(parents=True, exist_ok=True)
    save(tensors, folder / "model.safetensors")
    common.write_json(folder / "formats.json", {name: case[0] for name, case in MATRICES.items()})


def main():
    known = [*CASES, "matrices"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=known, help="default: every case")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "data")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"unknown cases {sorted(unknown)}; there are {known}")
    common.set_up()
    for name in arguments.names:
        if name == "matrices":
            make_matrices(arguments.output / "quantized-matrices")
        else:
            make_checkpoint(name, arguments.output / "quantized" / name)


if __name__ == "__main__":
    main()
