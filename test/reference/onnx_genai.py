"""Builds decoders from onnxruntime's own operators, in the style of onnxruntime-genai."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MICROSOFT = "com.microsoft"
POSITIONS = 128


@dataclass
class Decoder:
    attention: str = "GroupQueryAttention"
    # Whether GroupQueryAttention rotates, and not a RotaryEmbedding before it.
    do_rotary: bool = False
    interleaved: bool = False
    packed: bool = False
    biases: bool = False
    # Whether MultiHeadAttention is causal through an added mask, and not by its attribute.
    mask_as_bias: bool = False
    # Weights have 4 bits, in blocks of this size, unless it is 0.
    block_size: int = 0
    zero_points: bool = False
    layers: int = 2
    hidden: int = 32
    heads: int = 3
    kv_heads: int = 1
    head_size: int = 16
    intermediate: int = 48
    vocabulary: int = 80
    opset: int = 21

    def __call__(self, path, rng):
        onnx.save(Builder(self, rng).model(), path)


class Builder:
    def __init__(self, decoder, rng):
        self.decoder, self.rng = decoder, rng
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], [], []

    def model(self):
        d = self.decoder
        ids = self.input("input_ids", TensorProto.INT64, "sequence_length")
        mask = self.input("attention_mask", TensorProto.INT64, "total_sequence_length")
        if not d.do_rotary:
            self.input("position_ids", TensorProto.INT64, "sequence_length")
        self.output("logits", "sequence_length", d.vocabulary)
        angles = np.outer(np.arange(POSITIONS), 5e4 ** -np.arange(0, 1, 2 / d.head_size))
        self.tables = [self.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]
        self.masking = self.lengths(mask) if self.grouped else self.masks(ids, mask)

        residual = self.node("Gather", self.normal(d.vocabulary, d.hidden), ids)
        x = self.node("SimplifiedLayerNormalization", residual, self.gain(), axis=-1, epsilon=1e-5)
        for layer in range(d.layers):
            x, residual = self.add_and_norm(residual, self.attention(x, layer))
            x, residual = self.add_and_norm(residual, self.mlp(x))
        self.linear(x, d.hidden, d.vocabulary, gain=2)
        self.nodes[-1].output[0] = "logits"

        graph = helper.make_graph(self.nodes, "main", self.inputs, self.outputs, self.initializers)
        opsets = [helper.make_opsetid("", d.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    @property
    def grouped(self):
        return self.decoder.attention == "GroupQueryAttention"

    def lengths(self, mask):
        """GroupQueryAttention's `seqlens_k` and `total_sequence_length`."""
        one = self.constant(np.array([1]))
        last = self.node("Sub", self.node("ReduceSum", mask, one), one)
        return [self.node("Cast", x, to=TensorProto.INT32) for x in (last, self.columns(mask))]

    def masks(self, ids, mask):
        """MultiHeadAttention's `key_padding_mask` and `attention_bias`."""
        if not self.decoder.mask_as_bias:
            return [self.node("Cast", mask, to=TensorProto.INT32), ""]
        zero, one = self.constant(np.array(0)), self.constant(np.array(1))
        total = self.columns(mask)
        keys = self.node("Range", zero, total, one)
        queries = self.node("Range", self.node("Sub", total, self.columns(ids)), total, one)
        queries = self.node("Unsqueeze", queries, self.constant(np.array([1])))
        real = self.node("Unsqueeze", mask, self.constant(np.array([1, 2])))
        real = self.node("Cast", real, to=TensorProto.BOOL)
        seen = self.node("And", real, self.node("LessOrEqual", keys, queries))
        biases = (self.constant(np.array(x, np.float32)) for x in (0, np.finfo(np.float32).min))
        return ["", self.node("Where", seen, *biases)]

    def attention(self, x, layer):
        d = self.decoder
        pasts, presents = [], []
        for kind in ("key", "value"):
            shape = d.kv_heads, "past_sequence_length", d.head_size
            pasts.append(self.input(f"past_key_values.{layer}.{kind}", TensorProto.FLOAT, *shape))
            shape = d.kv_heads, "total_sequence_length", d.head_size
            presents.append(self.output(f"present.{layer}.{kind}", *shape))

        widths = [heads * d.head_size for heads in (d.heads, d.kv_heads, d.kv_heads)]
        if d.packed:
            q, k, v = self.linear(x, d.hidden, sum(widths), 1.4, d.biases), "", ""
        else:
            q, k, v = (self.linear(x, d.hidden, width, 1.4, d.biases) for width in widths)
        if not d.do_rotary:
            q, k = self.rotate(q), self.rotate(k)

        attributes = {"num_heads": d.heads, "scale": d.head_size**-0.5}
        if self.grouped:
            rest = [*pasts, *self.masking, *(self.tables if d.do_rotary else [])]
            attributes |= {
                "kv_num_heads": d.kv_heads,
                "do_rotary": d.do_rotary,
                "rotary_interleaved": d.do_rotary and d.interleaved,
            }
        else:
            rest = ["", *self.masking, *pasts]
            attributes["unidirectional"] = not d.mask_as_bias
        mixed = self.node(d.attention, q, k, v, *rest, domain=MICROSOFT, **attributes)
        self.nodes[-1].output.extend(presents)
        return self.linear(mixed, widths[0], d.hidden)

    def rotate(self, x):
        options = {"domain": MICROSOFT, "interleaved": self.decoder.interleaved}
        return self.node("RotaryEmbedding", x, "position_ids", *self.tables, **options)

    def mlp(self, x):
        d = self.decoder
        gate, up = (self.linear(x, d.hidden, d.intermediate) for _ in range(2))
        gate = self.node("Mul", gate, self.node("Sigmoid", gate))
        return self.linear(self.node("Mul", gate, up), d.intermediate, d.hidden)

    def add_and_norm(self, residual, x):
        options = {"domain": MICROSOFT, "epsilon": 1e-5}
        normed = self.node("SkipSimplifiedLayerNormalization", residual, x, self.gain(), **options)
        self.nodes[-1].output.extend(["", "", f"{normed}/sum"])
        return normed, f"{normed}/sum"

    def linear(self, x, k, n, gain=1, bias=False):
        deviation = gain / k**0.5
        if self.decoder.block_size:
            y = self.quantized(x, k, n, deviation)
        else:
            y = self.node("MatMul", x, self.normal(k, n, deviation=deviation))
        return self.node("Add", y, self.normal(n, deviation=0.3)) if bias else y

    def quantized(self, x, k, n, deviation):
        size = self.decoder.block_size
        blocks = -(-k // size)
        # Uniform 4-bit numbers deviate by 4.6.
        scales = self.rng.uniform(0.7, 1.3, n * blocks) * deviation / 4.6
        operands = [self.nibbles(0, 16, n, blocks, size // 2), scales.astype(np.float32)]
        if self.decoder.zero_points:
            operands.append(self.nibbles(6, 10, n * -(-blocks // 2)))
        attributes = {"K": k, "N": n, "bits": 4, "block_size": size}
        operands = map(self.constant, operands)
        return self.node("MatMulNBits", x, *operands, domain=MICROSOFT, **attributes)

    def nibbles(self, start, end, *shape):
        low, high = self.rng.integers(start, end, (2, *shape), dtype=np.uint8)
        return low | high << 4

    def columns(self, x):
        return self.node("Gather", self.node("Shape", x), self.constant(np.array(1)))

    def gain(self):
        return self.normal(self.decoder.hidden, mean=1, deviation=0.3)

    def normal(self, *shape, mean=0, deviation=1):
        return self.constant(self.rng.normal(mean, deviation, shape).astype(np.float32))

    def constant(self, array):
        self.initializers.append(numpy_helper.from_array(array, f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def node(self, operator, *inputs, **attributes):
        name = f"/model/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [f"{name}/out"], name, **attributes))
        return f"{name}/out"

    def input(self, name, dtype, *shape):
        self.inputs.append(helper.make_tensor_value_info(name, dtype, ["batch_size", *shape]))
        return name

    def output(self, name, *shape):
        shape = ["batch_size", *shape]
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name
