"""Decoders that differ slightly from Llama must be computed as they are, or refused."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx_decoder import END, SIZE, SPEEDS, VOCABULARY, Decoder
from onnx_support import oracle

PROMPT = list(range(3, 24))
TABLE = 300
F16, BF16 = TensorProto.FLOAT16, TensorProto.BFLOAT16


@pytest.fixture
def save(tmp_path):
    return lambda **parts: type("Changed", (Decoder,), parts)().save(tmp_path / "model.onnx")


@pytest.fixture
def compiling(save):
    def command(*options, **parts):
        return "compile", save(**parts), *options, "--emit", "graph-ir", "-o", "-"

    return command


@pytest.fixture
def graph(mpkc, compiling):
    """The decoder that was recognised, as the kinds of its operators and its text."""

    def graph(*options, **parts):
        text = mpkc(*compiling(*options, **parts)).stdout
        # Other generic operators only derive weights.
        generic = re.findall(r"= linalg\.(generic) .* outs\(\S+ : tensor<\?", text)
        return re.findall(r"= graph\.(\w+)", text) + generic, text

    return graph


def each(**cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def at(length, value, then, otherwise):
    """A part that is `then` only where a length has one value."""

    def part(d, x):
        return d.op("Where", d.op("Equal", getattr(d, length), value), then(d, x), otherwise(d, x))

    return part


def doubled(d, x):
    return d.op("Mul", x, 2.0)


def same(d, x):
    return x


def tables(wrong_row=None, by_slice=False):
    def waves(d):
        angles = np.outer(np.arange(TABLE, dtype=np.float32), np.tile(SPEEDS, 2))
        if wrong_row:
            angles[wrong_row] += 0.5
        if by_slice:
            return [d.cut(f(angles), d.past, d.total, 0) for f in (np.cos, np.sin)]
        return [d.op("Gather", f(angles), d.positions()) for f in (np.cos, np.sin)]

    return waves


def stored_mask(hole=None):
    def mask(d, scores):
        seen = np.tril(np.ones((TABLE, TABLE), bool))
        if hole:
            seen[hole] = False
        seen = d.cut(d.cut(seen, d.past, d.total, 0), 0, d.total, 1)
        return d.op("Where", seen, scores, -1e30)

    return mask


def triangle(d, scores):
    lowest = d.op("Expand", -1e30, d.op("Shape", scores))
    return d.op("Add", scores, d.op("Trilu", lowest, d.op("Add", d.past, 1)))


def padded_square(d, scores):
    """The mask of the new rows alone, with zeros before it for the past."""
    rows = d.op("Unsqueeze", d.rows, [0])
    square = d.op("Trilu", d.op("Expand", -1e30, d.op("Concat", rows, rows, axis=0)), 1)
    pads = d.op("Concat", [0], d.op("Unsqueeze", d.past, [0]), [0, 0], axis=0)
    return d.op("Add", scores, d.op("Pad", square, pads))


def assigned_block(d, scores):
    """The mask of every key but the first is assigned to zeros."""
    zeros = d.op("Expand", 0.0, d.op("Slice", d.op("Shape", scores), [2], [4]))
    block = d.cut(triangle(d, zeros), 1, END, 1)
    rows = d.op("Unsqueeze", d.op("Range", 0, d.rows, 1), [1])
    keys = d.op("Range", 1, d.total, 1)
    grids = (d.op("Expand", index, d.op("Shape", block)) for index in (rows, keys))
    indices = d.op("Concat", *(d.op("Unsqueeze", grid, [2]) for grid in grids), axis=2)
    return d.op("Add", scores, d.op("ScatterND", zeros, indices, block))


def hidden_block(d, scores):
    """Also hides the key at position 700 from every row, by an assignment."""
    rows = d.op("Unsqueeze", d.op("Range", 0, d.rows, 1), [1])
    indices = d.op("Concat", rows, d.op("Expand", 700, d.op("Shape", rows)), axis=1)
    lowest = d.op("Expand", -1e30, d.op("Unsqueeze", d.rows, [0]))
    zeros = d.op("Expand", 0.0, d.op("Slice", d.op("Shape", scores), [2], [4]))
    return d.op("Add", triangle(d, scores), d.op("ScatterND", zeros, indices, lowest))


def stored_and_padded(hole=None):
    return lambda d, scores: padded_square(d, stored_mask(hole)(d, scores))


def unmasked_if(length, value):
    def mask(d, scores):
        condition = d.op("Equal", getattr(d, length), value)
        return d.branch(condition, lambda: scores, lambda: Decoder.mask(d, scores))

    return mask


def counted_positions(d):
    ones = d.op("Expand", 1, d.op("Unsqueeze", d.total, [0]))
    counts = d.op("Sub", d.op("CumSum", ones, 0), 1)
    return d.cut(counts, d.op("Neg", d.rows), END, 0)


def longrope(d):
    is_long = d.op("Greater", d.op("ReduceMax", d.positions()), 99)
    return d.op("Mul", Decoder.angles(d), d.op("Where", is_long, 0.25, 1.0))


def silu(d, x):
    return d.op("Mul", x, d.op("Sigmoid", x))


def gelu(d, x, cubic=0.044715):
    square = d.op("Mul", d.op("Mul", x, cubic), x)
    tail = d.op("Tanh", d.op("Mul", d.op("Mul", x, 0.7978845608), d.op("Add", square, 1.0)))
    return d.op("Mul", d.op("Mul", x, 0.5), d.op("Add", tail, 1.0))


def bump(d, x):
    """Smooth, and 0 to float32 except near 20."""
    distance = d.op("Sub", x, 20.0)
    return d.op("Exp", d.op("Neg", d.op("Mul", distance, distance)))


def normalised(radicand):
    def results(d, x):
        root = d.op("Sqrt", radicand(d, d.op("ReduceMean", d.op("Mul", x, x), [-1])))
        return Decoder.results(d, d.op("Div", x, root))

    return results


def with_table_of(name, rows):
    return lambda d: d.op("Add", Decoder.embed(d), d.lookup(name, rows))


def unturned(d, x):
    return x


def heads(**widths):
    return {"results": lambda d, x: {name: d.linear(x, width) for name, width in widths.items()}}


def rounded(d, x, half):
    return d.real(d.op("Cast", x, to=half))


def positions_in(half, as_reals=False):
    def positions(d):
        exact = Decoder.positions(d)
        return rounded(d, d.real(exact) if as_reals else exact, half)

    return {"positions": positions}


def rounded_speeds(d):
    positions = d.op("Unsqueeze", d.real(d.positions()), [-1])
    return d.op("Mul", positions, rounded(d, np.tile(SPEEDS, 2), F16))


def mask_by_rounded_positions(d, scores):
    query = d.op("Unsqueeze", Decoder.positions(d), [1])
    places = (rounded(d, d.real(x), BF16) for x in (query, d.op("Range", 0, d.total, 1)))
    return d.op("Where", d.op("Less", *places), -1e30, scores)


def context_of(text):
    return int(re.search(r"context(?:_length)?\W+(\d+)", text)[1])


@each(
    plain=({}, 4096),
    gathered_tables=({"waves": tables()}, TABLE),
    sliced_tables=({"waves": tables(by_slice=True)}, TABLE),
    stored_mask=({"mask": stored_mask()}, TABLE),
    triangle=({"mask": triangle}, 4096),
    padded_square=({"mask": padded_square}, 4096),
    assigned_block=({"mask": assigned_block}, 4096),
    stored_and_padded=({"mask": stored_and_padded()}, TABLE),
    no_mask_for_one_row=({"mask": unmasked_if("rows", 1)}, 4096),
    counted_positions=({"positions": counted_positions}, 4096),
    positions_of_any_name=({"lists": ["p"], "positions": lambda d: "p"}, 4096),
    unused_input=({"lists": ["token_type_ids"]}, 4096),
    no_join_without_a_past=(
        {
            "append": lambda d, past, new: d.branch(
                d.op("Equal", d.past, 0), lambda: new, lambda: Decoder.append(d, past, new)
            )
        },
        4096,
    ),
    window_by_mask=({"hides": lambda d, distance, key: d.op("Greater", distance, 11)}, 12),
    window_by_present=({"keep": lambda d, cache: d.cut(cache, -8, END, 2)}, 9),
    rounded_waves=({"waves": lambda d: [rounded(d, x, BF16) for x in Decoder.waves(d)]}, 4096),
    f16_positions=(positions_in(F16), 2049),
    f16_positions_from_reals=(positions_in(F16, as_reals=True), 2049),
    bf16_positions_in_a_window=(
        positions_in(BF16) | {"hides": lambda d, distance, key: d.op("Greater", distance, 11)},
        12,
    ),
    wrong_table_row_beyond_a_window=(
        {"waves": tables(wrong_row=277), "keep": lambda d, cache: d.cut(cache, -8, END, 2)},
        9,
    ),
)
def test_another_spelling_is_the_same_decoder(graph, case):
    parts, context = case
    kinds, text = graph(**parts)
    assert kinds.count("rotary") == 2 and "generic" not in kinds
    assert context_of(text) == context


ONE_PLACE = "hides earlier positions, and not as a window"
ALTERED = "caps its scores, biases them, or has no one positive scale"
LENGTHS = "depends on the past's length or on the number of rows"
PASSED_ON = "no output passes on unchanged"


@each(
    one_distance=({"hides": lambda d, distance, key: d.op("Equal", distance, 17)}, ONE_PLACE),
    one_key=({"hides": lambda d, distance, key: d.op("Equal", key, 1313)}, ONE_PLACE),
    one_pair=(
        {
            "hides": lambda d, distance, key: d.op(
                "And", d.op("Equal", key, 700), d.op("Equal", distance, 900)
            )
        },
        ONE_PLACE,
    ),
    one_past=(
        {"hides": lambda d, _, key: d.op("And", d.op("Equal", key, 3), d.op("Equal", d.past, 77))},
        "more than 77 tokens",
    ),
    one_stored_pair=({"mask": stored_mask((290, 271))}, "more than 290 tokens"),
    one_assigned_key=({"mask": hidden_block}, "more than 700 tokens"),
    one_stored_pair_and_padded=({"mask": stored_and_padded((290, 271))}, "more than 290 tokens"),
    one_layer=(
        {"layers": 2, "hides": lambda d, distance, _: d.op("Equal", distance, 17 * d.layer - 1)},
        ONE_PLACE,
    ),
    no_mask_without_a_past=({"mask": unmasked_if("past", 0)}, "looks at later positions"),
    no_mask_for_seven_rows=({"mask": unmasked_if("rows", 7)}, "more than 6 tokens"),
    cap=({"adjust": lambda d, scores: d.op("Min", scores, 5.0)}, ALTERED),
    floor=({"adjust": lambda d, scores: d.op("Max", scores, -1e4)}, ALTERED),
    scale_for_one_row_count=({"adjust": at("rows", 7, doubled, same)}, ALTERED),
    scale_by_length=({"adjust": lambda d, scores: d.op("Div", scores, d.real(d.total))}, ALTERED),
    activation_at_one_past=({"activate": at("past", 1313, doubled, same)}, LENGTHS),
    branch_for_one_row=(
        {
            "activate": lambda d, x: d.branch(
                d.op("Equal", d.rows, 1), lambda: silu(d, x), lambda: d.op("Relu", x)
            )
        },
        "a branch of its own for one new token",
    ),
    positions_from_zero=({"positions": lambda d: d.op("Range", 0, d.rows, 1)}, LENGTHS),
    positions_after_a_capped_past=(
        {"positions": lambda d: d.op("Add", d.op("Range", 0, d.rows, 1), d.op("Min", d.past, 50))},
        LENGTHS,
    ),
    longrope=({"angles": longrope}, LENGTHS),
    mean_of_rows=(
        {"activate": lambda d, x: d.op("Sub", x, d.op("ReduceMean", x, [1]))},
        "other than row by row",
    ),
    pooled_rows=(
        {
            "activate": lambda d, x: d.op(
                "MaxPool", d.op("Transpose", x, perm=[0, 2, 1]), kernel_shape=[1]
            )
        },
        "works along an axis of positions",
    ),
    trimmed_past=(
        {"append": lambda d, past, new: Decoder.append(d, d.cut(past, -8, END, 2), new)},
        "a window cuts the past; --max-context 9",
    ),
    decayed_present=({"keep": lambda d, cache: d.op("Mul", cache, 0.9)}, PASSED_ON),
    other_new_rows=(
        {
            "keep": lambda d, cache: Decoder.append(
                d, d.cut(cache, 0, d.past, 2), doubled(d, d.cut(cache, d.past, END, 2))
            )
        },
        PASSED_ON,
    ),
    crossed_layers=(
        {"layers": 2, "present_of": lambda d, layer, kind: f"present.{1 - layer}.{kind}"},
        "though the next call gets it from",
    ),
    token_types=(
        {"lists": ["token_type_ids"], "embed": with_table_of("token_type_ids", 5000)},
        "'token_type_ids' changes the result",
    ),
    types_without_positions=(
        {"lists": ["lang"], "embed": with_table_of("lang", 5000), "rotate": unturned},
        "'lang' changes the result",
    ),
    parts_of_speech=(
        {"lists": ["pos_tags"], "embed": with_table_of("pos_tags", 5000), "rotate": unturned},
        "'pos_tags' changes the result",
    ),
    pos_within_a_word=(
        {"lists": ["purpose"], "embed": with_table_of("purpose", 5000), "rotate": unturned},
        "'purpose' changes the result",
    ),
    types_that_turn=(
        {"lists": ["token_type_ids"], "positions": lambda d: "token_type_ids"},
        "'token_type_ids' changes the result",
    ),
    types_that_hide=(
        {"lists": ["token_type_ids"], "hides": lambda d, *_: d.op("Equal", "token_type_ids", 0)},
        "'token_type_ids' changes the result",
    ),
    rounded_mask=({"mask": mask_by_rounded_positions}, "more than 257 tokens"),
    nameless_types=(
        {"tokens": "a", "lists": ["b"], "embed": with_table_of("b", 5000)},
        "'b' changes the result",
    ),
    no_head=({"results": lambda d, x: {"hidden": x}}, "'hidden' has 16 columns"),
    no_head_as_wide_as_the_vocabulary=(
        {
            "embed": lambda d: d.lookup(d.tokens, SIZE),
            "results": lambda d, x: {"hidden": d.op("Add", x, d.embed())},
        },
        "does not come from a head",
    ),
    last_logits_beside_a_row_for_each_token=(
        {
            "results": lambda d, x: {
                "logits": d.linear(d.cut(x, -1, END, 1), VOCABULARY),
                "projected": d.linear(x, VOCABULARY),
            }
        },
        "'logits' has the shape [1, 1, 40]",
    ),
    draft_head=(heads(draft_logits=40, output=40), "both 'draft_logits' and 'output'"),
    draft_beside_a_padded_head=(heads(draft_logits=40, output=48), "both 'draft_logits' and"),
    wide_router=(heads(router_logits=48, output=40), "both 'router_logits' and 'output'"),
    router_beside_probabilities=(
        {
            "results": lambda d, x: {
                "router_logits": d.linear(x, 32),
                "p": d.op("Softmax", d.linear(x, VOCABULARY)),
            }
        },
        "'router_logits' has 32 columns",
    ),
    probabilities=(
        {"results": lambda d, x: {"p": d.op("Softmax", d.linear(x, VOCABULARY))}},
        "as probabilities are",
    ),
    two_heads=(
        {"results": lambda d, x: {name: d.linear(x, VOCABULARY) for name in "ab"}},
        "both 'a' and 'b'",
    ),
    reversed_logits=(
        {
            "results": lambda d, x: {
                "logits": d.op("Slice", d.linear(x, VOCABULARY), [-1], [-END], [1], [-1])
            }
        },
        "looks at later positions",
    ),
)
def test_what_is_not_a_decoder_at_every_length_is_refused(mpkc, compiling, case):
    parts, reason = case
    assert reason in mpkc.refusal(*compiling(**parts))


@each(
    longrope=({"angles": longrope}, 100),
    trimmed_past=(
        {"append": lambda d, past, new: Decoder.append(d, d.cut(past, -8, END, 2), new)},
        9,
    ),
)
def test_a_context_that_ends_before_the_difference_is_recognised(mpkc, compiling, graph, case):
    parts, context = case
    assert "generic" not in graph("--max-context", context, **parts)[0]
    mpkc.refusal(*compiling("--max-context", context + 1, **parts))


@each(
    relu_by_choice=(lambda d, x: d.op("Where", d.op("Less", x, 0.0), 0.0, x), "relu"),
    relu_by_abs=(lambda d, x: d.op("Mul", d.op("Add", x, d.op("Abs", x)), 0.5), "relu"),
    silu=(silu, "silu"),
    silu_by_exp=(
        lambda d, x: d.op("Div", x, d.op("Add", d.op("Exp", d.op("Neg", x)), 1.0)),
        "silu",
    ),
    gelu=(gelu, "gelu"),
    clamped=(lambda d, x: d.op("Min", silu(d, x), 1e5), None),
    bumped=(lambda d, x: d.op("Add", silu(d, x), bump(d, x)), None),
    faintly_leaky=(lambda d, x: d.op("LeakyRelu", x, alpha=1e-11), None),
    other_cubic=(lambda d, x: gelu(d, x, 0.0447152), None),
)
def test_an_activation_is_tuned_only_if_it_has_the_form(graph, case):
    activate, name = case
    kinds, text = graph(activate=activate)
    assert ("generic" in kinds) == (name is None)
    assert name is None or name in text


@each(
    plain=(lambda d, mean: d.op("Add", mean, 1e-5), True),
    bumped=(lambda d, mean: d.op("Add", d.op("Add", mean, 1e-5), bump(d, mean)), False),
)
def test_a_norm_is_tuned_only_if_it_has_the_form(graph, case):
    radicand, is_tuned = case
    assert ("rms_norm" in graph(results=normalised(radicand))[0]) == is_tuned


def test_a_rotary_table_is_compared_whole(graph):
    assert "rotary" not in graph(waves=tables(wrong_row=277))[0]


@each(
    f16_positions=(positions_in(F16), ["--max-context", 4096]),
    bf16_positions=(positions_in(BF16, as_reals=True), []),
    bf16_angles=({"angles": lambda d: rounded(d, Decoder.angles(d), BF16)}, []),
)
def test_positions_and_angles_that_a_half_rounds_are_no_rotary(graph, case):
    parts, options = case
    kinds, text = graph(*options, **parts)
    assert "rotary" not in kinds and context_of(text) == 4096


def test_a_rotary_has_its_speeds_as_they_are_rounded(graph):
    stored = np.tile(SPEEDS, 2).astype(np.float16).astype(np.float32)

    def angles(d):
        return d.op("Mul", d.op("Unsqueeze", d.real(d.positions()), [-1]), stored)

    def speeds(**parts):
        return re.findall(r"radians = (.*)", graph(**parts)[1])

    assert speeds(angles=rounded_speeds) == speeds(angles=angles) != speeds()


@each(
    router=(heads(router_logits=32, output=40), 40),
    narrow_router=(heads(router_logits=8, output=40), 40),
    router_beside_a_padded_head=(heads(router_logits=8, lm_logits=48), 48),
    router_beside_a_cut_head=(heads(router_logits=8, audio_logits=24), 24),
    cut_head=(heads(logits=12), 12),
    exact_name=(heads(draft_logits=40, logits=48), 48),
    wider_projection=(heads(wide=64, output=40), 40),
)
def test_the_head_is_told_from_other_outputs(graph, case):
    parts, width = case
    assert re.findall(r"graph\.linear .*\?x(\d+)xf32>", graph(**parts)[1])[-1] == str(width)


def test_a_classifier_without_a_cache_is_refused(mpkc, save):
    path = save(**heads(logits=3))
    model = onnx.load(path)
    while len(model.graph.input) > 1:
        empty = np.zeros((1, 1, 0, SIZE), np.float32)
        model.graph.initializer.append(numpy_helper.from_array(empty, model.graph.input.pop().name))
    onnx.save(model, path)
    assert "'logits' has 3 columns" in mpkc.refusal("run", path, "--ids", "1,2")


@pytest.mark.parametrize("name", ["pos", "input_pos", "posIds", "cache_position"])
def test_learned_positions_have_other_names(graph, name):
    parts = {"lists": [name], "embed": with_table_of(name, 50), "rotate": unturned}
    assert context_of(graph(**parts)[1]) == 50


def test_learned_positions_need_no_names(graph):
    parts = {"tokens": "a", "lists": ["b"], "embed": with_table_of("b", 50), "rotate": unturned}
    assert context_of(graph(**parts)[1]) == 50


@each(
    one_table_row_and_a_threshold={
        "waves": tables(wrong_row=10),
        "activate": lambda d, x: d.op("ThresholdedRelu", x, alpha=0.1),
    },
    capped_positions_beside_a_wider_output={
        "angles": lambda d: rounded(d, Decoder.angles(d), BF16),
        "positions": lambda d: d.op("Min", Decoder.positions(d), 15),
        "results": lambda d, x: {"wide": d.linear(x, 64)} | Decoder.results(d, x),
    },
)
def test_what_stays_a_formula_is_computed_as_it_is(mpkc, save, case, tmp_path):
    path, logits = save(**case), tmp_path / "logits.npy"
    options = ["--ids", ",".join(map(str, PROMPT)), "-n", 3, "--workers", 2, "--precise"]
    mpkc("run", path, *options, "--logits", logits)
    expected = oracle.Oracle(path).generate(PROMPT, 3).logits
    np.testing.assert_allclose(np.load(logits), expected, atol=1e-4)
