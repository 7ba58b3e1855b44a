"""Outputs of a step beside its logits."""

import mpkc
import pytest
import torch
from tiny import LLAMA, PROMPT, SMALL, assert_precise

IDS = PROMPT[:5]
TABLE = torch.randn(16, 16, generator=torch.Generator().manual_seed(0))


def step(model, ids=IDS, **results):
    model.step(
        token_ids=torch.tensor(ids),
        query_starts=torch.tensor([0, len(ids)]),
        sequence_lengths=torch.tensor([len(ids)]),
        block_table=torch.zeros(1, 1, dtype=torch.int32),
        output_rows=torch.tensor([len(ids) - 1, 0]),
        **results,
    )
    model.synchronize()


def graph(**outputs):
    return {
        "format": "mpk.graph",
        "version": 2,
        "context_length": 16,
        "weights": [{"name": "table", "dtype": "f32", "shape": [16, 16]}],
        "nodes": [
            {"name": "ids", "op": "tokens"},
            {"name": "x", "op": "embedding", "tokens": "ids", "table": "table"},
            {"name": "y", "op": "linear", "input": "x", "weight": "table"},
            {"name": "positive", "op": "activation", "input": "y", "function": "relu"},
        ],
        "outputs": {"logits": "y"} | outputs,
    }


@pytest.fixture(scope="module")
def both():
    module = mpkc.compile(LLAMA, device="virtual", keep_hidden_states=True, **SMALL)
    return mpkc.Model(module, LLAMA, device="virtual")


@pytest.fixture(scope="module")
def tapped():
    outputs = {"embedded": "x", "copy": "y", "positive": "positive"}
    return mpkc.compile(graph(**outputs), device="virtual", **SMALL)


def test_one_step_gives_logits_and_hidden_states(both, model, reference):
    assert [spec.name for spec in both.module.outputs] == ["logits", "token", "hidden_states"]
    logits, hidden, alone = torch.zeros(2, 256), torch.zeros(2, 64), torch.zeros(2, 256)
    step(both, logits=logits, hidden_states=hidden)
    assert_precise(hidden, reference.model(torch.tensor([IDS])).last_hidden_state[0, [-1, 0]])
    step(model, logits=alone)
    assert torch.equal(logits, alone)

    for dtype in (torch.bfloat16, torch.float16):
        narrow = torch.zeros(2, 70, dtype=dtype)
        step(both, hidden_states=narrow[:, 3:67])
        assert torch.equal(narrow[:, 3:67], hidden.to(dtype))
        assert not narrow[:, :3].any()
        assert not narrow[:, 67:].any()


def test_such_a_module_still_generates(both, model):
    with mpkc.Engine(both) as first, mpkc.Engine(model) as second:
        assert list(first.submit(IDS, 3)) == list(second.submit(IDS, 3))


def test_an_artifact_takes_one_kind_of_hidden_states_for_the_other(both, tmp_path):
    both.module.save(tmp_path / "both.mpk")
    alone = mpkc.compile(tmp_path / "both.mpk", device="virtual", hidden_states=True)
    assert [spec.name for spec in alone.outputs] == ["hidden_states"]


def test_any_value_of_a_graph_can_be_an_output(tapped):
    model, ids = mpkc.Model(tapped, {"table": TABLE}), [3, 1, 4]
    logits, joined = torch.zeros(2, 16), torch.zeros(2, 48)
    embedded, copy, positive = joined.split(16, dim=1)
    named = {"embedded": embedded, "copy": copy, "positive": positive}
    step(model, ids, logits=logits, named_outputs=named)
    assert torch.equal(embedded, TABLE[[4, 3]])
    assert_precise(logits, embedded @ TABLE.T)
    assert torch.equal(copy, logits)
    assert torch.equal(positive, logits.relu())

    every = torch.zeros(3, 16)
    model.run({"tokens": torch.tensor(ids)}, {"embedded": every})
    model.synchronize()
    assert torch.equal(every, TABLE[ids])


def test_a_value_too_large_for_its_type_fails_the_step(tapped):
    table = TABLE.clone()
    table[3, 5] = 1e5
    model = mpkc.Model(tapped, {"table": table})
    step(model, [3, 1], named_outputs={"embedded": torch.zeros(2, 16, dtype=torch.bfloat16)})
    with pytest.raises(mpkc.Failure, match="'embedded' of output 1 .* too large"):
        step(model, [3, 1], named_outputs={"embedded": torch.zeros(2, 16, dtype=torch.float16)})


def test_wrong_outputs_are_refused(both):
    logits = torch.zeros(2, 256)
    for message, results in {
        "no named output 'other'; it has hidden_states": {"named_outputs": {"other": logits}},
        "overlaps 'logits'": {"logits": logits, "hidden_states": logits[:, :64]},
        "must hold f32, bf16 or f16": {"hidden_states": torch.zeros(2, 64, dtype=torch.int32)},
        "two tensors are named": {
            "hidden_states": torch.zeros(2, 64),
            "named_outputs": {"hidden_states": torch.zeros(2, 64)},
        },
    }.items():
        with pytest.raises(mpkc.BadInput, match=message):
            step(both, **results)
    with pytest.raises(mpkc.BadInput, match="neither logits, token nor tokens"):
        mpkc.compile(graph(token="x"), device="virtual")
    for option in ("hidden_states", "keep_hidden_states"):
        with pytest.raises(mpkc.BadInput, match="an output named hidden_states already"):
            mpkc.compile(graph(hidden_states="x"), device="virtual", **{option: True})
    with pytest.raises(mpkc.BadInput, match="give only one"):
        mpkc.compile(LLAMA, device="virtual", hidden_states=True, keep_hidden_states=True)
