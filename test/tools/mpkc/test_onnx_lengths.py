"""What is shown of random masks and positions, against their values in every call."""

import itertools
import random
import re
import subprocess

import numpy as np
import pytest
from onnx_decoder import Decoder

CONTEXT, SEEDS = 10, 60
OPERATORS = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Min": np.minimum,
    "Max": np.maximum,
    "Mod": np.mod,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": np.equal,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Where": np.where,
}
CALLS = [(p, r) for p, r in itertools.product(range(CONTEXT + 1), repeat=2) if 0 < r <= CONTEXT - p]


def number(rng, names, depth=2):
    """A tree of tuples, each an operator and its operands."""
    if depth == 0 or rng.random() < 0.3:
        return rng.choice([*names, *names, rng.randrange(-2, CONTEXT + 2)])
    operator = rng.choice(["Add", "Add", "Sub", "Sub", "Min", "Max", "Mul", "Mod"])
    other = rng.randrange(2, 5) if operator in ("Mul", "Mod") else number(rng, names, depth - 1)
    return operator, number(rng, names, depth - 1), other


def truth(rng, names):
    comparisons = ["Less", "LessOrEqual", "Equal"]
    parts = [(rng.choice(comparisons), number(rng, names), number(rng, names)) for _ in range(3)]
    return "And", parts[0], (rng.choice(["And", "And", "Or"]), *parts[1:])


def walk(tree, leaves, apply):
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    return apply(tree[0], *(walk(operand, leaves, apply) for operand in tree[1:]))


def compute(tree, **leaves):
    return walk(tree, leaves, lambda operator, *operands: OPERATORS[operator](*operands))


def build(d, tree, **leaves):
    return walk(tree, {"past": d.past, "rows": d.rows} | leaves, d.op)


@pytest.fixture
def recognised_context(mpkc, tmp_path):
    """0 for a refusal."""

    def context(**parts):
        path = type("Changed", (Decoder,), parts)().save(tmp_path / "model.onnx")
        options = ["--max-context", str(CONTEXT), "--emit", "graph-ir", "-o", "-"]
        command = [mpkc.program, "compile", path, *options]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            return CONTEXT
        window = re.search(r"the window of \S+ allow (\d+)", result.stderr)
        assert window or "not recognised as a decoder" in result.stderr, result.stderr
        return int(window[1]) if window else 0

    return context


def check_all(cases):
    """Each case is a tree, the context that was recognised, and the calls in which it differs."""
    verdicts = []
    for tree, context, differing in cases:
        assert all(past + rows > context for past, rows in differing), tree
        verdicts.append((not differing, context == CONTEXT))
    # Refusing everything would be safe too.
    assert verdicts.count((True, True)) > 4 * verdicts.count((True, False))
    assert verdicts.count((False, False)) > SEEDS / 5


def test_a_mask_is_recognised_only_where_it_is_causal(recognised_context):
    def case(seed):
        tree = truth(random.Random(seed), ["past", "rows", "key", "distance"])

        def differs(past, rows):
            key = np.arange(past + rows)
            distance = past + np.arange(rows)[:, None] - key
            hidden = compute(tree, past=past, rows=rows, key=key, distance=distance)
            return (hidden & (distance >= 0)).any()

        context = recognised_context(
            hides=lambda d, distance, key: build(d, tree, key=key, distance=distance)
        )
        return tree, context, [call for call in CALLS if differs(*call)]

    check_all(map(case, range(SEEDS)))


def test_positions_are_recognised_only_if_no_call_changes_them(recognised_context):
    def case(seed):
        rng, names = random.Random(seed), ["past", "rows", "position"]
        tree = "Where", truth(rng, names), number(rng, names), "position"
        everywhere = np.arange(CONTEXT)

        def of_call(past, rows):
            position = everywhere[past : past + rows]
            return compute(tree, past=past, rows=rows, position=position)

        def positions(d):
            return build(d, tree, position=Decoder.positions(d))

        whole = of_call(0, CONTEXT)
        differing = [(p, r) for p, r in CALLS if (of_call(p, r) != whole[p : p + r]).any()]
        return tree, recognised_context(positions=positions), differing

    check_all(map(case, range(SEEDS)))
