"""Packs a matrix, and unpacks it again, with the code of the package that defines each format.

Each function takes float32 weights [rows, depth]. It returns the tensors to store, by the last part
of their names, and the float32 weights that the package reads from them.
"""

import importlib.util
import math
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.capi import _pybind_state as onnxruntime_native
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize


def import_alone(name):
    """Skips the __init__ of each parent, which in retired packages needs an old transformers."""
    parts = name.split(".")
    for parent in (".".join(parts[:count]) for count in range(1, len(parts))):
        if parent not in sys.modules:
            sys.modules[parent] = importlib.util.module_from_spec(importlib.util.find_spec(parent))
    return importlib.import_module(name)


def as_linear(weights):
    linear = torch.nn.Linear(weights.shape[1], weights.shape[0], bias=False)
    linear.weight.data = weights
    return linear


def round_in_groups(weights, bits, group, symmetric, order=None):
    """Rounds to nearest, with `order`'s columns grouped in turn. Scales are exact in float16."""
    depth = weights.shape[1]
    order = torch.arange(depth) if order is None else order
    groups = (order.argsort() // (depth if group == -1 else group)).int()
    gptq = import_alone("auto_gptq.quantization.quantizer")
    scales, zeros = [], []
    for index in groups.unique():
        quantizer = gptq.Quantizer()
        quantizer.configure(bits, perchannel=True, sym=symmetric)
        quantizer.find_params(weights[:, groups == index], weight=True)
        scales.append(quantizer.scale.half().float())
        zeros.append(quantizer.zero)
    scales, zeros = torch.cat(scales, 1), torch.cat(zeros, 1)
    rounded = gptq.quantize(weights, scales[:, groups], zeros[:, groups], 2**bits - 1)
    return rounded, scales, zeros, groups


def gptq_tensors(layer):
    return {
        "qweight": layer.qweight.clone(),
        "scales": layer.scales.half(),
        "qzeros": layer.qzeros.clone(),
        "g_idx": layer.g_idx.clone(),
    }


def auto_gptq(weights, bits, group, symmetric, order=None):
    rows, depth = weights.shape
    rounded, *grid = round_in_groups(weights, bits, group, symmetric, order)
    module = import_alone("auto_gptq.nn_modules.qlinear.qlinear_cuda")
    layer = module.QuantLinear(bits, group, depth, rows, bias=False)
    layer.pack(as_linear(rounded), *grid)
    unpacked = layer(torch.eye(depth)).T
    torch.testing.assert_close(unpacked, rounded)
    return gptq_tensors(layer), unpacked


def gptq_model(weights, bits, group, symmetric, order=None, version=1):
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils import model as formats

    rows, depth = weights.shape
    rounded, *grid = round_in_groups(weights, bits, group, symmetric, order)
    layer = TorchLinear(bits, group, symmetric, order is not None, depth, rows)
    layer.pack_original(as_linear(rounded), *grid)
    if version == 1:
        settings = SimpleNamespace(bits=bits, pack_dtype=torch.int32)
        formats.convert_gptq_v2_to_v1_format_module(layer, settings)
    tensors = gptq_tensors(layer)
    if version == 1:
        formats.convert_gptq_v1_to_v2_format_module(layer, bits, torch.int32)
    # Compiling the layer would take longer than everything else.
    layer.optimized = True
    layer.post_init()
    layer.scales = layer.scales.float()
    unpacked = layer.dequantize_weight().T
    torch.testing.assert_close(unpacked, rounded)
    return tensors, unpacked


def auto_awq(weights, group):
    rounded, scales, zeros, _ = round_in_groups(weights, 4, group, symmetric=False)
    gemm = import_alone("awq.modules.linear.gemm")
    layer = gemm.WQLinear_GEMM.from_linear(
        as_linear(rounded), 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous()
    )
    unpacked = gemm.dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group).T
    torch.testing.assert_close(unpacked, rounded)
    return {"qweight": layer.qweight, "scales": layer.scales, "qzeros": layer.qzeros}, unpacked


def pad_to_blocks(weights, block):
    rows, depth = weights.shape
    return torch.nn.functional.pad(weights, (0, -depth % block[1], 0, -rows % block[0]))


def transformers_fp8(weights, block, scale_type=torch.float32):
    """transformers converts whole blocks only, so those at the edges are padded for it."""
    rows, depth = weights.shape
    owner = SimpleNamespace(quantization_config=FineGrainedFP8Config(weight_block_size=block))
    packed = Fp8Quantize(owner).convert({"weight": pad_to_blocks(weights, block)})
    codes, scales = packed["weight"], packed["weight_scale_inv"].to(scale_type)
    stored = {"weight": codes, "weight_scale_inv": scales.float()}
    unpacked = Fp8Dequantize(owner).convert(stored)["weight"]
    return {"weight": codes[:rows, :depth], "weight_scale_inv": scales}, unpacked[:rows, :depth]


def compressed_scheme(strategy, block=None):
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme

    weights = QuantizationArgs(num_bits=8, type="float", strategy=strategy, block_structure=block)
    return QuantizationScheme(targets=["Linear"], weights=weights)


def compressed_config(strategy, ignore):
    from compressed_tensors.quantization import QuantizationConfig

    return QuantizationConfig(
        config_groups={"group_0": compressed_scheme(strategy)},
        format="float-quantized",
        quantization_status="compressed",
        ignore=ignore,
    ).model_dump(mode="json")


def compressed_tensors(weights, strategy, block=None):
    from compressed_tensors.compressors import FloatQuantizationCompressor as Compressor
    from compressed_tensors.quantization.utils import calculate_qparams

    scheme = compressed_scheme(strategy, block)
    block = block or (1 if strategy == "channel" else weights.shape[0], weights.shape[1])
    largest = torch.nn.functional.max_pool2d(pad_to_blocks(weights, block).abs()[None], block)[0]
    largest = largest.reshape(1) if strategy == "tensor" else largest
    scales = calculate_qparams(-largest, largest, scheme.weights)[0].bfloat16()
    packed = Compressor.compress({"weight": weights, "weight_scale": scales.float()}, scheme)
    unpacked = Compressor.decompress(packed, scheme)["weight"]
    return {"weight": packed["weight"], "weight_scale": scales}, unpacked


def matmul_nbits(weights, bits, group, symmetric, flat=False):
    rows, depth = weights.shape
    groups = math.ceil(depth / group)
    codes = np.zeros((rows, groups, group * bits // 8), np.uint8)
    scales = np.zeros((rows, groups), np.float32)
    zeros = np.zeros((rows, math.ceil(groups * bits / 8)), np.uint8)
    quantize = getattr(onnxruntime_native, f"quantize_matmul_{bits}bits")
    quantize(codes, weights.T.contiguous().numpy(), scales, zeros, group, rows, depth, symmetric)
    tensors = {"B": codes, "scales": scales.ravel() if flat else scales}
    if not symmetric:
        tensors["zero_points"] = zeros.ravel() if flat else zeros

    make = onnx.helper
    sizes = {"K": depth, "N": rows, "bits": bits, "block_size": group}
    graph = make.make_graph(
        [make.make_node("MatMulNBits", ["A", *tensors], ["Y"], domain="com.microsoft", **sizes)],
        "matrix",
        [make.make_tensor_value_info("A", onnx.TensorProto.FLOAT, [depth, depth])],
        [make.make_tensor_value_info("Y", onnx.TensorProto.FLOAT, [depth, rows])],
        [onnx.numpy_helper.from_array(array, name) for name, array in tensors.items()],
    )
    opsets = [make.make_opsetid("", 21), make.make_opsetid("com.microsoft", 1)]
    model = make.make_model(graph, opset_imports=opsets, ir_version=10)
    runner = onnxruntime.InferenceSession(model.SerializeToString())
    unpacked = runner.run(None, {"A": np.eye(depth, dtype=np.float32)})[0].T
    return {name: torch.from_numpy(array) for name, array in tensors.items()}, torch.tensor(
        unpacked
    )
