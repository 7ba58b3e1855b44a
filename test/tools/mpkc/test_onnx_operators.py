"""Operators, attributes and types that ONNX's node tests of version 1.12 lack."""

import itertools

import numpy as np
import pytest
from onnx_graphs import BFLOAT16, Graph, type_code

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


@pytest.fixture(
    params=[
        pytest.param([], id="plain"),
        pytest.param(["--sanitize", "--workers", 3], id="checked", marks=pytest.mark.full),
    ]
)
def check(request, mpkc, tmp_path):
    return lambda graph: graph.check(mpkc, tmp_path, "--precise", *request.param)


def test_attention_shapes(check):
    g = Graph()
    for kv_heads, value_size in [(4, 8), (2, 8), (1, 5)]:
        q, k = g.normal(2, 4, 5, 8), g.normal(2, kv_heads, 7, 8)
        g.add("Attention", q, k, g.normal(2, kv_heads, 7, value_size))
    q, k, v = g.normal(2, 5, 6 * 8), g.normal(2, 70, 2 * 8), g.normal(2, 70, 2 * 12)
    g.add("Attention", q, k, v, q_num_heads=6, kv_num_heads=2)
    g.add("Attention", q, k, v, q_num_heads=6, kv_num_heads=2, scale=0.9, softcap=1.5)
    check(g)


def test_attention_masks(check):
    g = Graph()
    qkv = g.normal(2, 4, 5, 8), g.normal(2, 2, 7, 8), g.normal(2, 2, 7, 8)
    for shape in [(5, 7), (2, 1, 5, 7), (2, 4, 5, 7)]:
        g.add("Attention", *qkv, g.normal(*shape))
    seen = g.flags(2, 1, 5, 7)
    seen.array[..., 0] = True
    g.add("Attention", *qkv, seen)
    g.add("Attention", *qkv, seen, is_causal=1)
    g.add("Attention", *qkv, is_causal=1)
    g.add("Attention", *qkv, g.normal(5, 7), is_causal=1, softcap=2.0)
    check(g)


def test_a_query_that_sees_no_key_gives_zeros(check):
    g = Graph()
    seen = g.flags(3, 4)
    seen.array[:, 0], seen.array[1] = True, False
    qkv = g.normal(1, 2, 3, 8), g.normal(1, 2, 4, 8), g.normal(1, 2, 4, 8)
    assert not g.add("Attention", *qkv, seen, by_spec=True).array[:, :, 1].any()
    check(g)


@pytest.mark.parametrize("past", [0, 6])
def test_attention_with_a_past(check, past):
    g = Graph()
    cache = g.normal(2, 2, past, 8), g.normal(2, 2, past, 8)
    qkv = g.normal(2, 4, 3, 8), g.normal(2, 2, 3, 8), g.normal(2, 2, 3, 8)
    g.add("Attention", *qkv, g.normal(3, past + 3), *cache, results=range(3))
    g.add("Attention", *qkv, None, *cache, is_causal=1, results=range(3))
    qkv = g.normal(2, 3, 32), g.normal(2, 3, 16), g.normal(2, 3, 16)
    g.add("Attention", *qkv, None, *cache, q_num_heads=4, kv_num_heads=2, results=range(3))
    check(g)


def test_attention_gives_its_scores(check):
    g = Graph()
    qkv = g.normal(2, 4, 3, 8), g.normal(2, 2, 5, 8), g.normal(2, 2, 5, 8)
    mask = g.normal(3, 5)
    g.add("Attention", *qkv, mask, results=(0, 3))
    for mode in (1, 2, 3):
        g.add("Attention", *qkv, mask, softcap=1.5, qk_matmul_output_mode=mode, results=(0, 3))
    check(g)


def test_norms(check):
    g = Graph()
    x = g.normal(2, 6, 5, 7)
    g.add("RMSNormalization", x, g.weight(7))
    g.add("RMSNormalization", x, g.normal(5, 7), axis=2, epsilon=0.3)
    g.add("RMSNormalization", x, g.weight(7), axis=-3)
    g.add("RMSNormalization", g.normal(3, 2500), g.weight(2500))
    g.add("SimplifiedLayerNormalization", x, g.weight(7), axis=-1, epsilon=0.1)
    for groups in (1, 3, 6):
        g.add("GroupNormalization", x, g.weight(6), g.normal(6), num_groups=groups, epsilon=0.1)
    check(g)


def test_a_layer_norm_survives_a_large_mean(check):
    g = Graph()
    # The mean is exact in any order of sums; the mean of the squares has lost the variance.
    x = g.input(4096 + g.rng.integers(-4, 5, (3, 64)), np.float32)
    g.add("LayerNormalization", x, g.weight(64), by_spec=True)
    check(g)


def test_rotary_embedding(check):
    g = Graph()
    x, positions = g.normal(2, 3, 5, 8), g.integers(0, 20, 2, 5)
    for interleaved in (0, 1):
        whole, part = ([g.weight(20, half), g.weight(20, half), positions] for half in (4, 2))
        g.add("RotaryEmbedding", x, *whole, interleaved=interleaved)
        g.add("RotaryEmbedding", x, *part, interleaved=interleaved, rotary_embedding_dim=4)
    g.add("RotaryEmbedding", x, g.normal(2, 5, 4), g.normal(2, 5, 4))
    g.add("RotaryEmbedding", g.normal(2, 5, 24), *whole, num_heads=3)
    check(g)


def test_gelu(check):
    g = Graph(20)
    x = g.input(np.linspace(-6, 6, 301), np.float32)
    g.add("Gelu", x)
    g.add("Gelu", x, approximate="tanh")
    check(g)


REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]


def test_reductions_take_their_axes_as_an_input(check):
    g = Graph(18)
    x = g.input(g.rng.uniform(0.5, 1.5, (3, 4, 5)), np.float32)
    for kind in REDUCTIONS:
        g.add(f"Reduce{kind}", x, [0, -1], keepdims=0)
        g.add(f"Reduce{kind}", x)
    g.add("ReduceMean", x, [])
    g.add("ReduceMax", x, [], noop_with_empty_axes=1)
    g.add("ReduceSum", x, None, noop_with_empty_axes=1)
    check(g)


def test_long_axes(check):
    g = Graph()
    x = g.input(g.rng.uniform(0, 1, (3, 4099)), np.float32)
    tall = g.add("Transpose", x)
    for operand, axis in [(x, 1), (tall, 0)]:
        g.add("ReduceSum", operand, [axis])
        g.add("ArgMax", operand, axis=axis)
        g.add("Softmax", operand, axis=axis)
        g.add("CumSum", operand, axis, reverse=axis, exclusive=axis)
    check(g)


def test_pad(check):
    g = Graph(19)
    x = g.normal(2, 4, 5)
    for mode in ("constant", "edge", "reflect", "wrap"):
        g.add("Pad", x, [2, 1, 3, 0], None, [-1, 1], mode=mode)
    g.add("Pad", x, [1, 2], g.constant(1.5, np.float32), [0])
    g.add("Pad", x, [0, -1, 2, 1, 0, -2])
    g.add("Pad", x, [7, 11], None, [2], mode="wrap", by_spec=True)
    check(g)


def test_split_by_count(check):
    g = Graph(18)
    x = g.normal(6, 7)
    g.add("Split", x, num_outputs=3, results=range(3))
    g.add("Split", x, axis=-1, num_outputs=4, results=range(4))
    g.add("Split", x, [2, 0, 5], axis=1, results=range(3))
    check(g)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv(check, rank):
    g = Graph()
    x, kernel = g.normal(2, 6, *[9, 8, 7][:rank]), [3, 2, 3][:rank]
    pads, steps = [*[2, 0, 1][:rank], *[1, 1, 0][:rank]], [2, 3, 1][:rank]
    g.add("Conv", x, g.weight(5, 6, *kernel), g.weight(5), pads=pads, strides=steps)
    g.add("Conv", x, g.weight(4, 3, *kernel), g.weight(4), group=2, dilations=steps, pads=pads)
    g.add("Conv", x, g.weight(12, 1, *kernel), group=6)
    g.add("Conv", x, g.normal(70, 6, *[1] * rank))
    for auto_pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        g.add("Conv", x, g.weight(3, 2, *kernel), group=3, auto_pad=auto_pad, strides=steps)
    check(g)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pools(check, rank):
    g = Graph(22)
    x = g.normal(2, 3, *[10, 8, 7][:rank])
    window = {"kernel_shape": [3, 2, 3][:rank], "strides": [2, 3, 2][:rank]}
    padded = window | {"pads": [*[1, 0, 1][:rank], *[1, 1, 0][:rank]]}
    for pool in ("MaxPool", "AveragePool"):
        g.add(pool, x, **padded, dilations=[2] * rank)
        g.add(pool, x, **padded, ceil_mode=1)
        g.add(pool, x, **window, auto_pad="SAME_LOWER")
        g.add(f"Global{pool}", x)
    g.add("AveragePool", x, **padded, count_include_pad=1)
    # What a window overhangs beyond the padding is not counted, unlike in ONNX's own evaluator.
    g.add("AveragePool", x, **padded, count_include_pad=1, ceil_mode=1)
    check(g)


def test_products_of_any_shape(check):
    g = Graph()
    for rows, inner, columns in [(1, 33, 5), (67, 50, 131), (130, 7, 1)]:
        g.add("MatMul", g.normal(rows, inner), g.weight(inner, columns))
    g.add("MatMul", g.normal(2, 1, 5, 19), g.normal(3, 19, 6))
    g.add("MatMul", g.normal(19), g.normal(3, 19, 6))
    g.add("MatMul", g.normal(3, 6, 19), g.weight(19))
    g.add("MatMul", g.normal(19), g.normal(19))
    operands = g.normal(35, 9), g.weight(21, 35), g.normal(9, 1)
    g.add("Gemm", *operands, transA=1, transB=1, alpha=0.5, beta=-2.0)
    check(g)


def test_views_compose(check):
    g = Graph()
    x = g.add("Transpose", g.normal(4, 6, 10), perm=[2, 0, 1])
    x = g.add("Slice", x, [-1, 1], [-100, 6], [0, 2], [-3, 2])
    x = g.add("Expand", g.add("Reshape", x, [6, 1, -1]), [2, 1, 3, 1])
    g.add("MatMul", x, g.add("Transpose", x, perm=[0, 1, 3, 2]))
    g.add("Concat", x, g.add("Neg", x), x, axis=2)
    check(g)


def test_skip_norms(check):
    g = Graph()
    x, skip, gain = g.normal(2, 5, 40), g.normal(2, 5, 40), g.weight(40)
    g.microsoft("SkipSimplifiedLayerNormalization", x, skip, gain, epsilon=0.1)
    g.microsoft("SkipSimplifiedLayerNormalization", x, skip, gain, g.weight(40), results=(0, 3))
    g.microsoft("SkipSimplifiedLayerNormalization", x, g.normal(1, 5, 40), gain, results=(0, 3))
    check(g)


def test_onnxruntimes_rotary_embedding(check):
    g = Graph()
    x, positions = g.normal(2, 5, 48), g.integers(0, 20, 2, 5)
    whole, part = ([g.weight(20, half), g.weight(20, half)] for half in (8, 4))
    for interleaved in (0, 1):
        g.microsoft("RotaryEmbedding", x, positions, *whole, interleaved=interleaved)
    g.microsoft("RotaryEmbedding", g.normal(2, 3, 5, 16), positions, *whole)
    g.microsoft("RotaryEmbedding", x, positions, *part, num_heads=3, rotary_embedding_dim=8)
    # A single position is that of the first token.
    g.microsoft("RotaryEmbedding", x, g.input([7]), *whole)
    check(g)


@pytest.mark.parametrize(("batch", "length", "past"), [(2, 6, 0), (2, 1, 9), (1, 4, 5)])
def test_group_query_attention(check, batch, length, past):
    g = Graph()
    separate = [g.normal(batch, length, heads * 32) for heads in (4, 2, 2)]
    packed = [g.normal(batch, length, 8 * 32), None, None]
    state = [g.normal(batch, 2, past, 32), g.normal(batch, 2, past, 32)]
    state += [g.input([past + length - 1] * batch, np.int32), g.constant(past + length, np.int32)]
    angles = g.rng.uniform(0, 6, (20, 16))
    whole, part = (
        [g.constant(f(angles[:, :half]), np.float32) for f in (np.cos, np.sin)] for half in (16, 8)
    )
    for qkv, tables, attributes in [
        (separate, [], {}),
        (separate, [], {"scale": 0.3, "softcap": 2.0}),
        (separate, [], {"local_window_size": 3}),
        (packed, whole, {"do_rotary": 1}),
        (separate, part, {"do_rotary": 1, "rotary_interleaved": 1}),
    ]:
        attributes |= {"num_heads": 4, "kv_num_heads": 2}
        g.microsoft("GroupQueryAttention", *qkv, *state, *tables, results=range(3), **attributes)
    check(g)


def test_group_query_attention_with_a_padded_prompt(check):
    g = Graph()
    qkv = [g.normal(2, 5, heads * 32) for heads in (4, 2, 2)]
    state = [g.normal(2, 2, 0, 32), g.normal(2, 2, 0, 32)]
    state += [g.input([2, 4], np.int32), g.constant(5, np.int32)]
    g.microsoft("GroupQueryAttention", *qkv, *state, num_heads=4, kv_num_heads=2)
    check(g)


def test_resizing_aligns_corners_at_any_scale(check):
    g = Graph()
    scales = g.constant([1, 1, 1.5, 1.7], np.float32)
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    g.add("Resize", g.normal(1, 2, 5, 7), None, scales, **attributes)
    check(g)


def test_a_product_keeps_the_least_float_finite(check):
    g = Graph()
    mask = g.input([[0, np.finfo(np.float32).min]] * 2, np.float32)
    scores = g.add("MatMul", mask, g.input(np.eye(2), np.float32))
    shares = g.add("Softmax", scores)
    g.expected = {shares.name: shares.array}
    check(g)


def test_a_range_of_reals_has_onnxruntimes_length(check):
    g = Graph()
    g.add("Range", *(g.constant(bound, np.float32) for bound in (0, 0.3, 0.1)))
    check(g)


def test_a_long_chain_of_shuffles(check):
    g = Graph()
    x = g.normal(210)
    for shape in [[2, 105], [3, 70], [5, 42], [7, 30], [6, 35]] * 6:
        x = g.add("Transpose", g.add("Reshape", x, shape))
    g.expected = {x.name: x.array}
    check(g)


def test_multi_head_attention(check):
    g = Graph()

    def attend(*operands, **attributes):
        g.microsoft("MultiHeadAttention", *operands, num_heads=3, **attributes)

    q, k, v = g.normal(2, 5, 24), g.normal(2, 7, 24), g.normal(2, 7, 12)
    attend(q, k, v, scale=0.2)
    attend(g.normal(2, 1, 24), k, v, unidirectional=1)
    attend(q, k, v, g.weight(24 + 24 + 12))
    attend(q, k, v, None, g.input([[1] * 7, [0, 1, 1, 0, 1, 1, 0]], np.int32))
    attend(q, k, v, None, g.input([7, 4], np.int32))
    attend(q, k, v, None, None, g.normal(1, 3, 5, 7))
    attend(q, g.normal(2, 3, 7, 8), g.normal(2, 3, 7, 8))
    k, v, cache = g.normal(2, 5, 24), g.normal(2, 5, 24), [g.normal(2, 3, 4, 8) for _ in "kv"]
    attend(q, k, v, unidirectional=1)
    attend(q, k, v, None, None, None, *cache, unidirectional=1, results=range(3))
    check(g)


def test_matmul_n_bits(check):
    g = Graph()

    def random_bytes(*shape):
        return g.constant(g.rng.integers(0, 256, shape), np.uint8)

    # An odd count of blocks pads each row of zero points, and 72 leaves the last block short.
    for rows, k, n, size in [(1, 64, 24, 32), (5, 48, 7, 16), (70, 72, 33, 32), (2, 256, 8, 128)]:
        blocks = -(-k // size)
        operands = g.normal(2, rows, k), random_bytes(n, blocks, size // 2), g.weight(n * blocks)
        sizes = {"K": k, "N": n, "bits": 4, "block_size": size}
        g.microsoft("MatMulNBits", *operands, **sizes)
        zero_points = random_bytes(n * -(-blocks // 2))
        g.microsoft("MatMulNBits", *operands, zero_points, None, g.weight(n), **sizes)
    check(g)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(check, dtype):
    g, limits = Graph(), np.iinfo(dtype)
    # Over the whole range, sums wrap around and 64 bits do not fit a double.
    a, b = (g.integers(limits.min, limits.max, *shape, dtype=dtype) for shape in [(3, 37), (37,)])
    a.array[0, :2] = limits.min, limits.max
    a.array[1, :9] = b.array[:9]
    for operator in ("Add", "Sub", "Mul", "Min", "Max", "BitwiseAnd", "BitwiseXor", "Equal"):
        g.add(operator, a, b, by_spec=True)
    g.add("Where", g.add("Less", a, b, by_spec=True), b, a, by_spec=True)
    g.add("Abs", a, by_spec=True)
    g.add("ArgMax", a, axis=1, by_spec=True)
    g.add("Gather", a, g.integers(-37, 37, 5), axis=1, by_spec=True)
    divisors = g.input(np.resize([2, 7, -3 if limits.min else 3, 100], 37), dtype)
    remainder = np.fmod(a.array, divisors.array)
    g.add("Div", a, divisors, expect=(a.array - remainder) // divisors.array)
    g.add("Mod", a, divisors, expect=a.array % divisors.array)
    g.add("Mod", a, divisors, fmod=1, expect=remainder)
    if limits.bits >= 32:
        # Implementations differ on a reduction that overflows.
        small = g.input(a.array // 64)
        g.add("ReduceSum", small, [1], keepdims=0, expect=small.array.sum(axis=1, dtype=dtype))
        g.add("ReduceMax", a, [0], keepdims=0, expect=a.array.max(axis=0))
        g.add("MatMul", a, b, expect=a.array @ b.array)
    check(g)


def test_booleans(check):
    g = Graph()
    a, b = g.flags(3, 37), g.flags(37)
    for operator in ("And", "Or", "Xor", "Equal"):
        g.add(operator, a, b)
    g.add("Where", b, g.add("Not", a), a)
    g.add("ReduceMax", a, [0])
    g.add("ReduceMin", a, [0])
    g.add("Concat", g.add("Transpose", a), g.flags(37, 2), axis=1)
    g.add("Trilu", a, 1)
    g.add("And", a, g.constant(g.rng.random(37) < 0.5))
    check(g)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_floats(check, dtype):
    g = Graph()

    def add(*operands, **attributes):
        # onnxruntime computes some operators of doubles in float32.
        return g.add(*operands, by_spec=True, **attributes)

    a, b = g.normal(5, 37, dtype=dtype), g.weight(37, dtype=dtype)
    for operator in ("Add", "Mul", "Div", "Max", "Less"):
        add(operator, a, b)
    for operator in ("Exp", "Tanh", "Sigmoid", "Sin", "Floor", "Softmax"):
        add(operator, a)
    add("Sqrt", add("Abs", a))
    add("ReduceMean", a, [1])
    # Summed in 16 bits, this would stall long before the end.
    add("ReduceSum", g.input(g.rng.uniform(0.5, 1, 6000), dtype))
    add("MatMul", a, g.weight(37, 19, dtype=dtype))
    add("MatMul", a, g.normal(2, 37, 3, dtype=dtype))
    add("Conv", g.normal(1, 2, 9, dtype=dtype), g.weight(3, 2, 3, dtype=dtype))
    add("Gather", g.weight(9, 3, dtype=dtype), g.integers(-9, 9, 4))
    check(g)


@pytest.mark.parametrize("sources", [["bool", *FLOATS], INTEGERS[:4], INTEGERS[4:]], ids="-".join)
def test_casts(check, sources):
    g = Graph()
    for source in sources:
        x = g.input(np.array([0, 1, 2.75, 0.5, 100.25, 127]).astype(source))
        for target in ["bool", *INTEGERS, *FLOATS]:
            g.add("Cast", x, to=type_code(target), expect=x.array.astype(target))
    check(g)


def test_casts_round_and_wrap(check):
    g = Graph()

    def cast(x, target):
        with np.errstate(over="ignore"):
            return g.add("Cast", x, to=type_code(target), expect=x.array.astype(target))

    # Ties of both 16-bit types, a subnormal, an overflow and what is not finite.
    floats = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 3e-7, -7e4, np.inf, np.nan]
    # The importer folds a cast of a constant itself.
    for make, half in itertools.product((g.input, g.constant), (np.float16, BFLOAT16)):
        cast(cast(make(floats, np.float32), half), np.float64)
    cast(g.input([np.nan, -0.0, 1e-30], np.float32), bool)
    cast(g.input([-2.9, -0.5, 2**40], np.float32), np.int64)
    for target in ("int8", "uint16", "int32", "uint64", "float64", "bool"):
        cast(g.input([-1, 300, 2**32, -(2**62) - 1]), target)
    cast(g.input([2**64 - 1, 2**63], np.uint64), np.float32)
    check(g)


def test_empty_tensors(check):
    g = Graph()
    empty, x = g.normal(2, 0, 3), g.normal(2, 4, 3)
    g.add("Add", empty, g.normal(3))
    g.add("Concat", empty, x, empty, axis=1)
    g.add("Slice", x, [3], [1], [1])
    g.add("Reshape", empty, [0, 6], allowzero=1)
    g.add("Gather", x, g.integers(0, 4, 0), axis=1)
    g.add("Softmax", empty)
    g.add("Pad", empty, [0, 1, 0, 0, 1, 0])
    for kind in ("Sum", "Prod", "Max", "Min"):
        g.add(f"Reduce{kind}", empty, [1], by_spec=True)
    g.add("MatMul", empty, g.weight(3, 5), by_spec=True)
    g.add("MatMul", g.normal(4, 0), g.normal(0, 5), by_spec=True)
    check(g)


def test_a_graph_with_nothing_to_compute(check):
    g = Graph()
    g.add("Relu", g.normal(0, 3))
    g.add("Shape", g.normal(2, 3))
    g.add("Identity", g.weight(4))
    check(g)
