"""The shapes and features of the tiny checkpoints in test/data/checkpoints."""

from dataclasses import dataclass, field

import torch

PLAIN_ROTARY = {"rope_type": "default", "rope_theta": 10000.0}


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

    def config(self):
        return {
            "model_type": self.family,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "vocab_size": self.vocabulary,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_size,
            "num_hidden_layers": 2,
            "max_position_embeddings": 1024,
            **self.options,
        }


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
}
# fmt: on
