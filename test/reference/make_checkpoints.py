"""Writes tiny random checkpoints, with what transformers computes from them.

Each folder gets expected.json and logits.npy (float32; row i chose token i). expected.json has the
`prompt`, the greedy `tokens` of the float32 run, the smallest gap between the two best logits
(`min_margin`), and `bf16_error`: the relative L2 error of the bfloat16 run on the same tokens.
defaults.json has the config that transformers makes for each family when it is given no key.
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
from safetensors.torch import load_file, save_file

NEW_TOKENS = 16
MAX_DRAWS = 20000
# A run that repeats itself would not show a stale token or position.
MIN_DISTINCT_TOKENS = 10
# In standard deviations of a row of logits: several times the noise of 16-bit arithmetic.
MIN_MARGIN = 0.05
# Between the router's logits of the last expert that is chosen and the next.
MIN_ROUTER_MARGIN = 0.04
# The relative change in the logits that leaving out any one feature must make.
MIN_EFFECT = 0.05
# The usual product for experts needs rows of a multiple of 16 bytes.
ANY_WIDTH = {"experts_implementation": "eager"}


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


def routes_clearly(model, ids):
    """Whether 16-bit arithmetic would choose the same experts."""
    chosen = getattr(model.config, "num_experts_per_tok", None)
    if chosen is None:
        return True
    routed = model(torch.tensor([ids]), output_router_logits=True).router_logits
    best = torch.cat(routed).topk(chosen + 1).values
    return (best[:, -2] - best[:, -1]).min() >= MIN_ROUTER_MARGIN


def draw(name, case):
    """Draws weights and a prompt until their greedy run is clear."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    model = common.build(case.config(), torch.float32, **ANY_WIDTH).eval()
    for _ in range(MAX_DRAWS):
        common.randomize(model, rng)
        if case.negative_logits:
            push_logits_below_zero(model)
        for parameter in model.parameters():
            parameter.copy_(parameter.to(case.dtype))
        prompt = rng.integers(case.vocabulary, size=case.prompt_length).tolist()
        logits = clear_greedy_run(case, model, prompt) if routes_clearly(model, prompt) else None
        if logits is not None and routes_clearly(model, prompt + logits.argmax(1).tolist()[:-1]):
            return model, prompt, logits
    raise RuntimeError(f"{name}: none of {MAX_DRAWS} draws has a clear greedy run")


def respell_rotary(config):
    rotary = config.pop("rope_parameters")
    if "sliding_attention" in rotary:
        if config["model_type"] == "gemma3_text":
            config["rope_local_base_freq"] = rotary["sliding_attention"]["rope_theta"]
        rotary = rotary["full_attention"]
    is_neox = config["model_type"] == "gpt_neox"
    config["rotary_emb_base" if is_neox else "rope_theta"] = rotary.pop("rope_theta")
    if share := rotary.pop("partial_rotary_factor", None):
        config["rotary_pct" if is_neox else "partial_rotary_factor"] = share
    if rotary["rope_type"] == "longrope":
        rotary = {key: rotary[key] for key in ("short_factor", "long_factor")} | {"type": "su"}
    config["rope_scaling"] = None if rotary.get("rope_type") == "default" else rotary


def respell_as_version4(path):
    config = json.loads(path.read_text())
    if "rope_parameters" in config:
        respell_rotary(config)
    config["torch_dtype"] = config.pop("dtype")
    config["transformers_version"] = "4.45.0"
    if "head_dim" in config and (
        config["head_dim"] * config["num_attention_heads"] == config["hidden_size"]
    ):
        del config["head_dim"]
    if config.pop("layer_types", None) and not config["sliding_window"]:
        # As in Qwen2.5: a window that `use_sliding_window` leaves off.
        config.update(sliding_window=8, max_window_layers=0)
    config.pop("_sliding_window_pattern", None)
    if config["model_type"] == "qwen3_moe":
        config["num_experts"] = config.pop("num_local_experts")
    path.write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")


def add_stale_buffers(path):
    """As the published GPT-2 and Pythia files have. GPT-2's names also lack their first part."""
    tensors = {name.removeprefix("transformer."): each for name, each in load_file(path).items()}
    for name in list(tensors):
        if found := re.fullmatch(r"(.*)\.(c_attn|query_key_value)\.weight", name):
            tensors[f"{found[1]}.bias"] = torch.ones(1, 1, 8, 8, dtype=torch.bool).tril()
            tensors[f"{found[1]}.masked_bias"] = torch.tensor(-1e4)
            if found[2] == "query_key_value":
                tensors[f"{found[1]}.rotary_emb.inv_freq"] = torch.ones(2)
    path.unlink()
    save_file(tensors, path, metadata={"format": "pt"})


def forced_logits(model, ids):
    return model(torch.tensor([ids])).logits[0, -NEW_TOKENS:]


def models_without_one_feature(case, model):
    def kind(name):
        return re.sub(r"^\w+\.((layers|h)\.\d+\.)?", "", name)

    for feature in sorted({kind(name) for name, p in model.named_parameters() if p.dim() == 1}):
        variant = copy.deepcopy(model)
        for name, parameter in variant.named_parameters():
            if kind(name) == feature:
                parameter.fill_(common.neutral_value(model, name))
        yield feature, variant
    for option, value in case.overlooked.items():
        variant = common.build({**case.config(), option: value}, torch.float32, **ANY_WIDTH).eval()
        variant.load_state_dict(model.state_dict())
        yield option, variant


def make(name, folder):
    case = CASES[name]
    model, prompt, logits = draw(name, case)
    tokens = logits.argmax(1).tolist()
    shutil.rmtree(folder, ignore_errors=True)
    model.to(case.dtype).save_pretrained(
        folder, max_shard_size=case.shard_size, save_original_format=not case.as_in_memory
    )
    if case.stale_buffers:
        add_stale_buffers(folder / "model.safetensors")
    if case.version4:
        respell_as_version4(folder / "config.json")

    def error_of(variant):
        return float(common.relative_error(forced_logits(variant, prompt + tokens[:-1]), logits))

    saved = common.load(folder, torch.float32, **ANY_WIDTH)
    assert error_of(saved) < 1e-5, f"{name}: the files do not give the model that was drawn"
    effect, feature = min((error_of(v), f) for f, v in models_without_one_feature(case, saved))
    assert effect > MIN_EFFECT, f"{name}: {feature} moves the logits by only {effect:.1%}"
    bf16_error = error_of(common.load(folder, torch.bfloat16, **ANY_WIDTH))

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


def write_defaults(path):
    families = sorted({case.family for case in CASES.values()})
    configs = (transformers.AutoConfig.for_model(family).to_diff_dict() for family in families)
    path.write_text("[\n" + ",\n".join(json.dumps(c, sort_keys=True) for c in configs) + "\n]\n")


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
    write_defaults(arguments.output / "defaults.json")


if __name__ == "__main__":
    main()
