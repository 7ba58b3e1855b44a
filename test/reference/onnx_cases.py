"""The ONNX test models as data, so that tests can list them without torch.

A name ends in the exporter and the opset. The rest says what the model is there for.
"""

from dataclasses import dataclass, field

from onnx_genai import Decoder as Genai


@dataclass
class Export:
    config: dict = field(default_factory=dict)
    attention: str = "sdpa"
    dtype: str = "float32"
    positions: bool = True
    mask: bool = True
    anonymous: bool = False
    external_data: bool = False


SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 56,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "vocab_size": 80,
    "max_position_embeddings": 256,
}
LARGER = SMALL | {
    "num_hidden_layers": 3,
    "hidden_size": 96,
    "intermediate_size": 200,
    "num_attention_heads": 6,
    "head_dim": 32,
    "vocab_size": 301,
}
LLAMA = {"model_type": "llama"}
LLAMA3 = LLAMA | {
    "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "llama3",
        "rope_theta": 5e4,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
}
UNGROUPED = {"num_key_value_heads": 4}
ONE_KV_HEAD = {"num_key_value_heads": 1}
QWEN2 = {"model_type": "qwen2"}
QWEN3 = {"model_type": "qwen3"}
MISTRAL = {"model_type": "mistral", "sliding_window": 9}
GPT2 = {
    "model_type": "gpt2",
    "n_layer": 2,
    "n_embd": 32,
    "n_head": 2,
    "n_inner": 72,
    "n_positions": 64,
    "vocab_size": 80,
}
LARGER_GPT2 = GPT2 | {"n_layer": 3, "n_embd": 96, "n_head": 3, "n_inner": None, "vocab_size": 301}
ENCODER = {
    "num_hidden_layers": 2,
    "hidden_size": 24,
    "intermediate_size": 52,
    "num_attention_heads": 3,
}
BERT = ENCODER | {"model_type": "bert", "vocab_size": 70, "max_position_embeddings": 40}
LARGER_BERT = BERT | {"hidden_size": 96, "intermediate_size": 200}
VIT = ENCODER | {"model_type": "vit", "image_size": 24, "patch_size": 6, "num_labels": 7}
RESNET = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 20],
    "depths": [1, 2],
    "layer_type": "basic",
    "num_labels": 7,
    "image_size": 30,
}
BOTTLENECKS = RESNET | {"hidden_sizes": [16, 40], "layer_type": "bottleneck"}

DECODERS = {
    "llama3-eager-legacy14": Export(SMALL | LLAMA3, "eager"),
    "llama3-sdpa-dynamo20": Export(LARGER | LLAMA3, external_data=True),
    "llama-eager-dynamo19": Export(LARGER | LLAMA, "eager"),
    "llama-eager-dynamo23": Export(SMALL | LLAMA, "eager"),
    "llama-no-positions-legacy16": Export(LARGER | LLAMA, positions=False),
    "llama-no-positions-dynamo23": Export(LARGER | LLAMA, positions=False),
    "llama-no-mask-dynamo18": Export(SMALL | LLAMA, "eager", positions=False, mask=False),
    "llama-ungrouped-legacy18": Export(SMALL | LLAMA | UNGROUPED),
    "llama-one-kv-head-dynamo22": Export(SMALL | LLAMA | ONE_KV_HEAD),
    "llama-f16-dynamo21": Export(SMALL | LLAMA, dtype="float16"),
    "llama-f16-legacy17": Export(LARGER | LLAMA, "eager", dtype="float16"),
    "qwen2-anonymous-dynamo18": Export(SMALL | QWEN2, "eager", positions=False, anonymous=True),
    "qwen2-sdpa-legacy15": Export(LARGER | QWEN2),
    "qwen3-sdpa-dynamo23": Export(SMALL | QWEN3),
    "qwen3-eager-legacy20": Export(LARGER | QWEN3, "eager"),
    "mistral-window-legacy17": Export(SMALL | MISTRAL, "eager"),
    "mistral-window-dynamo23": Export(LARGER | MISTRAL),
    "gpt2-eager-legacy14": Export(GPT2, "eager"),
    "gpt2-no-positions-dynamo20": Export(LARGER_GPT2, "eager", positions=False),
    "gpt2-sdpa-dynamo23": Export(LARGER_GPT2),
}
ENCODERS = {
    "bert-eager-legacy14": Export(BERT, "eager"),
    "bert-sdpa-dynamo20": Export(LARGER_BERT),
    "vit-sdpa-dynamo23": Export(VIT),
    "vit-eager-legacy16": Export(VIT, "eager"),
    "resnet-dynamo19": Export(RESNET, "eager"),
    "resnet-bottleneck-legacy15": Export(BOTTLENECKS, "eager"),
}

WIDER = {"layers": 3, "hidden": 96, "heads": 6, "kv_heads": 2, "head_size": 32, "intermediate": 208}
MULTI_HEAD = {"attention": "MultiHeadAttention", "heads": 2, "kv_heads": 2}
GENAI = {
    "genai-separate": Genai(**WIDER, biases=True, opset=14),
    "genai-rotary": Genai(**WIDER, do_rotary=True),
    "genai-packed": Genai(**WIDER, do_rotary=True, packed=True, biases=True),
    "genai-interleaved": Genai(do_rotary=True, interleaved=True),
    "genai-multi-head": Genai(**MULTI_HEAD, opset=17),
    "genai-multi-head-bias": Genai(**MULTI_HEAD, mask_as_bias=True, interleaved=True),
    "genai-int4-symmetric": Genai(**WIDER, block_size=32),
    "genai-int4-packed": Genai(do_rotary=True, packed=True, block_size=16, zero_points=True),
    "genai-int4-zero-points": Genai(do_rotary=True, packed=True, block_size=32, zero_points=True),
}

TINY = DECODERS | ENCODERS | GENAI
# These are in test/data/onnx.
COMMITTED = [
    "llama3-eager-legacy14",
    "llama-f16-dynamo21",
    "qwen2-anonymous-dynamo18",
    "qwen3-sdpa-dynamo23",
    "gpt2-eager-legacy14",
    "genai-multi-head",
    "genai-int4-packed",
    "genai-int4-zero-points",
    "bert-eager-legacy14",
    "vit-sdpa-dynamo23",
    "resnet-dynamo19",
]
