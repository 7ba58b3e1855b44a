"""The shapes and features of the tiny checkpoints in test/data/checkpoints."""

import copy
from dataclasses import dataclass, field

import torch

PLAIN_ROTARY = {"rope_type": "default", "rope_theta": 10000.0}
YARN = {
    "rope_type": "yarn",
    "rope_theta": 500.0,
    "factor": 8.0,
    "original_max_position_embeddings": 128,
}
OLMO3_PLAIN = {"rope_type": "default", "rope_theta": 500000.0}
OLMO3_YARN = {**YARN, "rope_theta": 500000.0, "attention_factor": 1.3}
SHORT_FACTORS = [1 + pair / 8 for pair in range(9)]
LONG_FACTORS = [1.5 + pair * 1.3 for pair in range(9)]


def longrope(short, long):
    factors = {"short_factor": short, "long_factor": long}
    return {**PLAIN_ROTARY, "rope_type": "longrope", "partial_rotary_factor": 0.75, **factors}


def gemma3_rotary(window_theta):
    return {
        "full_attention": {"rope_type": "linear", "factor": 3.0, "rope_theta": 5000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": window_theta},
    }


def olmo3_rotary(full, sliding):
    return {"full_attention": dict(full), "sliding_attention": dict(sliding)}


@dataclass(frozen=True)
class Case:
    family: str
    hidden: int
    intermediate: int
    vocabulary: int
    heads: int
    kv_heads: int
    head_size: int
    prompt_length: int
    options: dict = field(default_factory=dict)
    # Options that change the arithmetic, each with the value of a reader that overlooked it.
    overlooked: dict = field(default_factory=dict)
    dtype: torch.dtype = torch.bfloat16
    shard_size: str = "1GB"
    version4: bool = False
    negative_logits: bool = False
    stale_buffers: bool = False
    # Tensors keep the names and shapes that transformers has in memory, such as stacked experts.
    as_in_memory: bool = False

    def config(self):
        config = {
            "model_type": self.family,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "vocab_size": self.vocabulary,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "num_hidden_layers": 2,
            "max_position_embeddings": 1024,
            # transformers fills in the rotary parameters that it is given.
            **copy.deepcopy(self.options),
        }
        if self.family in ("gpt2", "gpt_neox"):
            del config["num_key_value_heads"], config["head_dim"]
        if self.family == "gpt2":
            config["n_inner"] = config.pop("intermediate_size")
        return config


# fmt: off
CASES = {
    "llama": Case(
        "llama", hidden=64, intermediate=128, vocabulary=256,
        heads=4, kv_heads=2, head_size=32, prompt_length=11,
    ),
    "llama-biases-f16": Case(
        "llama", hidden=100, intermediate=52, vocabulary=130,
        heads=2, kv_heads=2, head_size=80, prompt_length=17,
        options={"attention_bias": True, "mlp_bias": True},
        dtype=torch.float16,
    ),
    # Its down projection takes several chunks of activations and rounds of weights.
    "llama-deep-f16": Case(
        "llama", hidden=24, intermediate=2100, vocabulary=120,
        heads=2, kv_heads=1, head_size=64, prompt_length=19,
        dtype=torch.float16,
    ),
    "llama-linear-f32": Case(
        "llama", hidden=40, intermediate=66, vocabulary=150,
        heads=8, kv_heads=1, head_size=24, prompt_length=23,
        options={"rope_parameters": {**PLAIN_ROTARY, "rope_type": "linear", "factor": 4.0}},
        overlooked={"rope_parameters": PLAIN_ROTARY},
        dtype=torch.float32,
    ),
    "llama-negative": Case(
        "llama", hidden=32, intermediate=64, vocabulary=1001,
        heads=2, kv_heads=1, head_size=64, prompt_length=1,
        negative_logits=True,
    ),
    "llama3-tied-v4": Case(
        "llama", hidden=96, intermediate=64, vocabulary=160,
        heads=2, kv_heads=1, head_size=48, prompt_length=65,
        options={
            "tie_word_embeddings": True,
            # Some frequencies are kept, some divided, and some blended.
            "rope_parameters": {
                **PLAIN_ROTARY, "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0,
                "high_freq_factor": 4.0, "original_max_position_embeddings": 64,
            },
        },
        overlooked={"rope_parameters": PLAIN_ROTARY},
        version4=True,
    ),
    "qwen2-biases": Case(
        "qwen2", hidden=50, intermediate=72, vocabulary=200,
        heads=10, kv_heads=5, head_size=24, prompt_length=9,
        options={"rms_norm_eps": 0.25},
        overlooked={"rms_norm_eps": 1e-6},
    ),
    "qwen2-tied-v4": Case(
        "qwen2", hidden=56, intermediate=80, vocabulary=192,
        heads=14, kv_heads=2, head_size=32, prompt_length=30,
        options={
            "tie_word_embeddings": True,
            "rope_parameters": {**PLAIN_ROTARY, "rope_theta": 1e6},
        },
        overlooked={"rope_parameters": PLAIN_ROTARY},
        version4=True,
    ),
    "qwen3-odd": Case(
        "qwen3", hidden=67, intermediate=101, vocabulary=257,
        heads=6, kv_heads=3, head_size=40, prompt_length=13,
    ),
    "qwen3-head256-sharded": Case(
        "qwen3", hidden=32, intermediate=48, vocabulary=128,
        heads=2, kv_heads=1, head_size=256, prompt_length=8,
        shard_size="90KB",
    ),
    "qwen3-long": Case(
        "qwen3", hidden=32, intermediate=48, vocabulary=128,
        heads=2, kv_heads=1, head_size=128, prompt_length=701,
    ),
    "qwen2-long-window": Case(
        "qwen2", hidden=33, intermediate=47, vocabulary=113,
        heads=3, kv_heads=1, head_size=40, prompt_length=301,
        options={
            "num_hidden_layers": 3,
            "use_sliding_window": True, "sliding_window": 150, "max_window_layers": 1,
        },
        overlooked={"use_sliding_window": False, "max_window_layers": 0},
        version4=True,
    ),
    "qwen3-yarn": Case(
        "qwen3", hidden=35, intermediate=51, vocabulary=109,
        heads=3, kv_heads=1, head_size=48, prompt_length=150,
        options={
            "hidden_act": "gelu",
            "rope_parameters": {
                **YARN, "beta_fast": 8.0, "beta_slow": 2.0, "truncate": False,
                "mscale": 1.5, "mscale_all_dim": 0.5,
            },
        },
        overlooked={"rope_parameters": YARN, "hidden_act": "silu"},
    ),
    "mistral-window-v4": Case(
        "mistral", hidden=45, intermediate=77, vocabulary=131,
        heads=6, kv_heads=2, head_size=24, prompt_length=21,
        options={"sliding_window": 7},
        overlooked={"sliding_window": 8},
        version4=True,
    ),
    "mixtral-5-v4": Case(
        "mixtral", hidden=43, intermediate=37, vocabulary=127,
        heads=3, kv_heads=1, head_size=40, prompt_length=7,
        options={"num_local_experts": 5, "sliding_window": 13},
        overlooked={"num_experts_per_tok": 1, "sliding_window": None},
        version4=True,
    ),
    # Only layer 1 has experts.
    "qwen3-moe-37-v4": Case(
        "qwen3_moe", hidden=39, intermediate=45, vocabulary=139,
        heads=3, kv_heads=1, head_size=24, prompt_length=5,
        options={
            "num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3],
            "num_experts": 37, "num_experts_per_tok": 3, "moe_intermediate_size": 19,
        },
        overlooked={"norm_topk_prob": True},
        version4=True,
    ),
    "qwen3-moe-stacked": Case(
        "qwen3_moe", hidden=48, intermediate=64, vocabulary=101,
        heads=2, kv_heads=1, head_size=32, prompt_length=6,
        options={
            "num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 40,
            "norm_topk_prob": True,
        },
        overlooked={"norm_topk_prob": False},
        dtype=torch.float16,
        as_in_memory=True,
    ),
    # The whole run is within the original context.
    "phi3-longrope-short-v4": Case(
        "phi3", hidden=73, intermediate=59, vocabulary=103,
        heads=3, kv_heads=1, head_size=24, prompt_length=21,
        options={
            "original_max_position_embeddings": 64, "tie_word_embeddings": True,
            "rope_parameters": longrope(SHORT_FACTORS, LONG_FACTORS),
        },
        overlooked={"rope_parameters": longrope(LONG_FACTORS, LONG_FACTORS)},
        version4=True,
    ),
    # The prompt is already beyond it.
    "phi3-longrope-long": Case(
        "phi3", hidden=73, intermediate=59, vocabulary=103,
        heads=3, kv_heads=3, head_size=24, prompt_length=45,
        options={
            "original_max_position_embeddings": 32, "sliding_window": 37,
            "rope_parameters": longrope(SHORT_FACTORS, LONG_FACTORS),
        },
        overlooked={
            "rope_parameters": longrope(SHORT_FACTORS, SHORT_FACTORS), "sliding_window": None,
        },
    ),
    "gemma2-odd-v4": Case(
        "gemma2", hidden=45, intermediate=71, vocabulary=149,
        heads=3, kv_heads=1, head_size=40, prompt_length=19,
        options={
            "num_hidden_layers": 3, "sliding_window": 5, "query_pre_attn_scalar": 21,
            "attn_logit_softcapping": 4.0, "final_logit_softcapping": 2.5,
        },
        overlooked={
            "sliding_window": 6, "query_pre_attn_scalar": 40,
            "attn_logit_softcapping": None, "final_logit_softcapping": None,
        },
        version4=True,
    ),
    "gemma3-odd-v4": Case(
        "gemma3_text", hidden=55, intermediate=53, vocabulary=137,
        heads=5, kv_heads=1, head_size=24, prompt_length=27,
        options={
            "num_hidden_layers": 4, "sliding_window": 9, "sliding_window_pattern": 3,
            "query_pre_attn_scalar": 37, "rope_parameters": gemma3_rotary(100.0),
        },
        overlooked={
            "sliding_window_pattern": 6, "query_pre_attn_scalar": 24,
            "rope_parameters": gemma3_rotary(5000.0),
        },
        version4=True,
    ),
    "gpt2-bare-v4": Case(
        "gpt2", hidden=54, intermediate=83, vocabulary=151,
        heads=3, kv_heads=3, head_size=18, prompt_length=14,
        options={"max_position_embeddings": 97, "scale_attn_by_inverse_layer_idx": True},
        overlooked={"scale_attn_by_inverse_layer_idx": False, "scale_attn_weights": False},
        dtype=torch.float32,
        version4=True,
        stale_buffers=True,
    ),
    "gpt-neox-parallel-v4": Case(
        "gpt_neox", hidden=66, intermediate=61, vocabulary=107,
        heads=3, kv_heads=3, head_size=22, prompt_length=18,
        options={
            "rope_parameters": {**PLAIN_ROTARY, "rope_theta": 300.0, "partial_rotary_factor": 0.3},
        },
        overlooked={
            "use_parallel_residual": False,
            "rope_parameters": {**PLAIN_ROTARY, "partial_rotary_factor": 0.3},
        },
        dtype=torch.float16,
        version4=True,
        stale_buffers=True,
    ),
    "gpt-neox-serial": Case(
        "gpt_neox", hidden=50, intermediate=67, vocabulary=97,
        heads=5, kv_heads=5, head_size=10, prompt_length=12,
        options={
            "use_parallel_residual": False, "attention_bias": False, "hidden_act": "relu",
            "rope_parameters": {**PLAIN_ROTARY, "partial_rotary_factor": 1.0},
        },
        overlooked={"use_parallel_residual": True, "hidden_act": "gelu"},
    ),
    # Only the last layer sees all positions, and only it has YaRN.
    "olmo3-yarn-v4": Case(
        "olmo3", hidden=41, intermediate=43, vocabulary=113,
        heads=4, kv_heads=2, head_size=12, prompt_length=25,
        options={
            "num_hidden_layers": 4, "sliding_window": 6,
            "rope_parameters": olmo3_rotary(OLMO3_YARN, OLMO3_PLAIN),
        },
        overlooked={
            "sliding_window": 7, "layer_types": ["sliding_attention"] * 4,
            "rope_parameters": olmo3_rotary(OLMO3_YARN, OLMO3_YARN),
        },
        version4=True,
    ),
    # The middle layer has the window, and no rotary.
    "smollm3-window": Case(
        "smollm3", hidden=46, intermediate=49, vocabulary=109,
        heads=3, kv_heads=1, head_size=16, prompt_length=15,
        options={
            "num_hidden_layers": 3, "no_rope_layer_interval": 2,
            "use_sliding_window": True, "sliding_window": 5,
        },
        overlooked={"no_rope_layer_interval": 4, "use_sliding_window": False},
    ),
    "granite-odd": Case(
        "granite", hidden=47, intermediate=57, vocabulary=131,
        heads=4, kv_heads=2, head_size=20, prompt_length=10,
        options={
            "embedding_multiplier": 0.4, "attention_multiplier": 0.35,
            "residual_multiplier": 0.6, "logits_scaling": 3.0, "attention_bias": True,
        },
        overlooked={
            "embedding_multiplier": 1.0, "attention_multiplier": 20**-0.5,
            "residual_multiplier": 1.0, "logits_scaling": 1.0,
        },
    ),
}
# fmt: on
