"""Writes tiny random checkpoints, with what transformers computes from them.

Each folder gets expected.json and logits.npy (float32; row i chose token i). expected.json has the
`prompt`, the greedy `tokens` of the float32 run, the smallest gap between the two best logits
(`min_margin`), and `bf16_error`: the relative L2 error of the bfloat16 run on the same tokens.
"""

import argparse
import copy
import itertools
import json
import re
import shutil
import zlib
from pathlib import Path

import common
import numpy as np
import torch
import transformers
from checkpoint_cases import CASES

NEW_TOKENS = 16
MAX_DRAWS = 2000
# A run that repeats itself would not show a stale token or position.
MIN_DISTINCT_TOKENS = 10
# In standard deviations of a row of logits: several times the noise of 16-bit arithmetic.
MIN_MARGIN = 0.05
# The relative change in the logits that leaving out any one feature must make.
MIN_EFFECT = 0.05


def push_logits_below_zero(model):
    """Holds channel 0 of the residual stream high, and weighs it against every token."""
    model.model.embed_tokens.weight[:, 0] = 6
    for layer in model.model.layers:
        layer.input_layernorm.weight[0] = layer.post_attention_layernorm.weight[0] = 0.1
        layer.self_attn.o_proj.weight[0] = layer.mlp.down_proj.weight[0] = 0
    model.model.norm.weight[0] = 1
    model.lm_head.weight[:, 0] = -1.5


def clear_greedy_run(case, model, prompt):
    """The logits of the greedy run, or None if it would make a weak test."""
    rows = []
    for row in itertools.islice(common.greedy_steps(model, prompt), NEW_TOKENS):
        if common.margin(row) < MIN_MARGIN * row.std() or (case.negative_logits and row.max() >= 0):
            return None
        rows.append(row)
    logits = torch.stack(rows)
    return logits if len(logits.argmax(1).unique()) >= MIN_DISTINCT_TOKENS else None


def draw(name, case):
    """Draws weights and a prompt until their greedy run is clear."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    model = common.build(case.config(), torch.float32).eval()
    for _ in range(MAX_DRAWS):
        common.randomize(model, rng)
        if case.negative_logits:
            push_logits_below_zero(model)
        for parameter in model.parameters():
            parameter.copy_(parameter.to(case.dtype))
        prompt = rng.integers(case.vocabulary, size=case.prompt_length).tolist()
        if (logits := clear_greedy_run(case, model, prompt)) is not None:
            return model, prompt, logits
    raise RuntimeError(f"{name}: none of {MAX_DRAWS} draws has a clear greedy run")


def respell_as_version4(path):
    config = json.loads(path.read_text())
    rotary = config.pop("rope_parameters")
    config["rope_theta"] = rotary.pop("rope_theta")
    config["rope_scaling"] = None if rotary["rope_type"] == "default" else rotary
    config["torch_dtype"] = config.pop("dtype")
    config["transformers_version"] = "4.45.0"
    if config["head_dim"] * config["num_attention_heads"] == config["hidden_size"]:
        del config["head_dim"]
    if config.pop("layer_types", None):
        # As in Qwen2.5: a window that `use_sliding_window` leaves off.
        config.update(sliding_window=8, max_window_layers=0)
    path.write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")


def forced_logits(model, ids):
    return model(torch.tensor([ids])).logits[0, -NEW_TOKENS:]


def models_without_one_feature(case, model):
    def kind(name):
        return re.sub(r"model\.(layers\.\d+\.)?", "", name)

    for feature in sorted({kind(name) for name, p in model.named_parameters() if p.dim() == 1}):
        variant = copy.deepcopy(model)
        for name, parameter in variant.named_parameters():
            if kind(name) == feature:
                parameter.fill_(0 if feature.endswith("bias") else 1)
        yield feature, variant
    for option, value in case.overlooked.items():
        variant = common.build({**case.config(), option: value}, torch.float32).eval()
        variant.load_state_dict(model.state_dict())
        yield option, variant


def make(name, folder):
    case = CASES[name]
    model, prompt, logits = draw(name, case)
    tokens = logits.argmax(1).tolist()
    shutil.rmtree(folder, ignore_errors=True)
    model.to(case.dtype).save_pretrained(folder, max_shard_size=case.shard_size)
    if case.version4:
        respell_as_version4(folder / "config.json")

    def error_of(variant):
        return float(common.relative_error(forced_logits(variant, prompt + tokens[:-1]), logits))

    saved = common.load(folder, torch.float32)
    assert error_of(saved) < 1e-5, f"{name}: the files do not give the model that was drawn"
    effect, feature = min((error_of(v), f) for f, v in models_without_one_feature(case, saved))
    assert effect > MIN_EFFECT, f"{name}: {feature} moves the logits by only {effect:.1%}"
    bf16_error = error_of(common.load(folder, torch.bfloat16))

    np.save(folder / "logits.npy", logits.numpy())
    expected = {
        "prompt": prompt,
        "tokens": tokens,
        "min_margin": round(min(map(common.margin, logits)), 5),
        "bf16_error": round(bf16_error, 6),
        "transformers": transformers.__version__,
    }
    common.write_json(folder / "expected.json", expected)
    print(f"{name}: bfloat16 is {bf16_error:.2%} off; the weakest feature, {feature}, {effect:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help="default: every case")
    default_output = Path(__file__).parents[1] / "data/checkpoints"
    parser.add_argument("--output", type=Path, default=default_output)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; there are {list(CASES)}")
    common.set_up()
    for name in arguments.names:
        make(name, arguments.output / name)


if __name__ == "__main__":
    main()
