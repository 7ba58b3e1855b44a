"""The tiny checkpoints in test/data/quantized, and the matrices in test/data/quantized-matrices."""

import re
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import quantizers
import torch
from checkpoint_cases import Case


@dataclass(frozen=True)
class QuantizedCase:
    model: Case
    settings: dict
    # From a module's name and weights, to what the functions of quantizers.py return.
    pack: Callable
    # The modules to quantise.
    modules: str = r".*_proj"


def model(family, dtype, hidden=64, intermediate=160, **options):
    return Case(
        family,
        hidden=hidden,
        intermediate=intermediate,
        vocabulary=96,
        heads=2,
        kv_heads=1,
        head_size=32,
        prompt_length=9,
        options=options,
        dtype=dtype,
    )


def mixture(dtype, hidden, expert_width):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": expert_width}
    return model("qwen3_moe", dtype, hidden, norm_topk_prob=True, **experts)


def shuffled(name, count):
    return torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).permutation(count))


def with_zero_points_of_zero(weights):
    """A group without negative weights has the zero point that GPTQ's first format wraps."""
    weights = weights.clone()
    weights[2::13] = weights[2::13].abs() / 2
    return weights


def pack_with_empty_bias(_, weights):
    tensors, unpacked = quantizers.auto_gptq(weights, 4, 32, symmetric=True)
    return {**tensors, "bias": torch.zeros(len(weights), dtype=torch.float16)}, unpacked


def pack_in_activation_order(name, weights):
    """Modules with one input have one order, as in layer 0. The format does not promise that."""
    source = re.sub(r"(\.0\.\w+\.)([qkv]|gate|up)_proj", r"\1", name)
    order = shuffled(source, weights.shape[1])
    return quantizers.gptq_model(with_zero_points_of_zero(weights), 4, 64, False, order)


def pack_without_groups(_, weights):
    tensors, unpacked = quantizers.gptq_model(
        with_zero_points_of_zero(weights), 4, -1, symmetric=False, version=2
    )
    del tensors["g_idx"]
    return tensors, unpacked


def pack_with_input_scale(_, weights):
    tensors, unpacked = quantizers.compressed_tensors(weights, "tensor")
    return {**tensors, "input_scale": torch.tensor([0.01], dtype=torch.bfloat16)}, unpacked


def gptq(bits, group, **settings):
    return {"quant_method": "gptq", "bits": bits, "group_size": group, **settings}


def awq(group):
    settings = {"version": "gemm", "zero_point": True, "modules_to_not_convert": None}
    return {"quant_method": "awq", "bits": 4, "group_size": group, **settings}


def fp8(block, **settings):
    usual = {"fmt": "e4m3", "activation_scheme": "dynamic"}
    return {"quant_method": "fp8", "weight_block_size": block, **usual, **settings}


CASES = {
    "gptq-int4-llama": QuantizedCase(
        model("llama", torch.float16),
        gptq(4, 32, sym=True, desc_act=False),
        pack_with_empty_bias,
    ),
    # Its last groups are short.
    "gptq-act-order-qwen2": QuantizedCase(
        model("qwen2", torch.float16, hidden=96),
        gptq(4, 64, sym=False, desc_act=True, checkpoint_format="gptq"),
        pack_in_activation_order,
    ),
    "gptq-int8-head-qwen3": QuantizedCase(
        model("qwen3", torch.float16, intermediate=128),
        gptq(8, 32, sym=False, desc_act=False, lm_head=True),
        lambda _, weights: quantizers.gptq_model(weights, 8, 32, symmetric=False),
        modules=r".*_proj|lm_head",
    ),
    "gptq-v2-rows-llama": QuantizedCase(
        model("llama", torch.bfloat16, hidden=72, intermediate=104),
        gptq(4, -1, sym=False, desc_act=False, checkpoint_format="gptq_v2"),
        pack_without_groups,
    ),
    "awq-phi3": QuantizedCase(
        model("phi3", torch.float16),
        awq(32),
        lambda _, weights: quantizers.auto_awq(weights, 32),
    ),
    "awq-qwen3-moe": QuantizedCase(
        mixture(torch.float16, hidden=128, expert_width=64),
        awq(64),
        lambda _, weights: quantizers.auto_awq(weights, 64),
    ),
    # The blocks at both edges are ragged.
    "fp8-block-qwen3": QuantizedCase(
        model("qwen3", torch.bfloat16, hidden=136, intermediate=132),
        fp8([128, 128]),
        lambda _, weights: quantizers.transformers_fp8(weights, (128, 128), torch.bfloat16),
    ),
    "fp8-block-qwen3-moe": QuantizedCase(
        mixture(torch.bfloat16, hidden=64, expert_width=64),
        fp8([32, 32], modules_to_not_convert=["lm_head", "mlp.gate"]),
        lambda _, weights: quantizers.transformers_fp8(weights, (32, 32)),
    ),
    # One module that is usually fused with quantised ones is left alone.
    "fp8-channel-llama": QuantizedCase(
        model("llama", torch.bfloat16, hidden=52, intermediate=100),
        quantizers.compressed_config("channel", ["lm_head", r"re:.*\.1\.self_attn\.v_proj"]),
        lambda _, weights: quantizers.compressed_tensors(weights, "channel"),
        modules=r"(?!.*\.1\.self_attn\.v_proj).*_proj",
    ),
    "fp8-tensor-qwen2": QuantizedCase(
        model("qwen2", torch.bfloat16, hidden=48, intermediate=80),
        quantizers.compressed_config("tensor", ["lm_head"]),
        pack_with_input_scale,
    ),
}


def matrix(scheme, code, rows, depth, group, **others):
    return {"scheme": scheme, "code": code, "rows": rows, "depth": depth, "group": group, **others}


# Each is a format as mpkc spells it, and what packs weights in it.
MATRICES = {
    "autogptq-int4": (
        matrix("gptq", "int4", 32, 96, 32, zeros=True, reordered=True),
        lambda w: quantizers.auto_gptq(w, 4, 32, False, shuffled("int4", 96)),
    ),
    "autogptq-int8": (
        matrix("gptq", "int8", 32, 32, 32, zeros=True),
        lambda w: quantizers.auto_gptq(w, 8, -1, symmetric=True),
    ),
    "gptqmodel-int4-wrapped": (
        matrix("gptq", "int4", 16, 104, 64, zeros=True, reordered=True),
        lambda w: quantizers.gptq_model(
            with_zero_points_of_zero(w), 4, 64, False, shuffled("wrapped", 104)
        ),
    ),
    "gptqmodel-int8-wrapped": (
        matrix("gptq", "int8", 8, 72, 32, zeros=True),
        lambda w: quantizers.gptq_model(with_zero_points_of_zero(w), 8, 32, False),
    ),
    "gptqmodel-v2": (
        matrix("gptq_v2", "int4", 16, 72, 128, zeros=True),
        lambda w: quantizers.gptq_model(with_zero_points_of_zero(w), 4, 128, False, version=2),
    ),
    "autoawq": (
        matrix("awq", "int4", 32, 96, 32, zeros=True),
        lambda w: quantizers.auto_awq(w, 32),
    ),
    "transformers-block": (
        matrix("fp8", "fp8", 11, 70, 32, group_rows=4),
        lambda w: quantizers.transformers_fp8(w, (4, 32)),
    ),
    "compressed-block": (
        matrix("fp8", "fp8", 11, 70, 32, group_rows=8),
        lambda w: quantizers.compressed_tensors(w, "block", [8, 32]),
    ),
    "compressed-channel": (
        matrix("fp8", "fp8", 7, 37, 37),
        lambda w: quantizers.compressed_tensors(w, "channel"),
    ),
    "compressed-tensor": (
        matrix("fp8", "fp8", 7, 37, 37, group_rows=7),
        lambda w: quantizers.compressed_tensors(w, "tensor"),
    ),
    "onnxruntime-int4": (
        matrix("matmul_nbits", "int4", 7, 75, 32, zeros=True),
        lambda w: quantizers.matmul_nbits(w, 4, 32, symmetric=False, flat=True),
    ),
    "onnxruntime-int4-symmetric": (
        matrix("matmul_nbits", "int4", 7, 40, 64),
        lambda w: quantizers.matmul_nbits(w, 4, 64, symmetric=True),
    ),
    "onnxruntime-int8": (
        matrix("matmul_nbits", "int8", 7, 75, 32, zeros=True),
        lambda w: quantizers.matmul_nbits(w, 8, 32, symmetric=False),
    ),
    "onnxruntime-int8-symmetric": (
        matrix("matmul_nbits", "int8", 7, 64, 32),
        lambda w: quantizers.matmul_nbits(w, 8, 32, symmetric=True, flat=True),
    ),
}
