"""Tensor parallelism, as a serving engine would use it."""

import mpkc
import pytest
import torch
from tiny import LLAMA, PROMPT, SMALL, TOKENS, assert_precise, load_weights


@pytest.fixture(scope="module")
def module():
    return mpkc.compile(LLAMA, device="virtual", tensor_parallel=2, **SMALL)


def shares(rank):
    """Cut and fused as vLLM holds them."""
    own = {}
    for name, whole in load_weights().items():
        axis = 1 if "o_proj" in name or "down_proj" in name else 0
        own[name] = whole if whole.dim() == 1 else whole.chunk(2, axis)[rank].contiguous()
    for name in [name for name in own if "q_proj" in name]:
        parts = [own.pop(name.replace("q_proj", f"{x}_proj")) for x in "qkv"]
        own[name.replace("q_proj", "qkv_proj")] = torch.cat(parts)
    return own


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


@pytest.mark.parametrize("given", ["token_ids", "embeddings"])
def test_ranks_borrow_their_shares_and_a_symmetric_workspace(module, reference, given):
    workspaces = torch.empty(2, module.peer_workspace_bytes, dtype=torch.uint8)
    ranks = [mpkc.Model(module, shares(n), rank=n, device=f"virtual:{n}") for n in range(2)]
    for rank in ranks:
        rank.connect([each.data_ptr() for each in workspaces])
    ids = ints(3, 200, 41)
    rows = ids if given == "token_ids" else load_weights()["model.embed_tokens.weight"][ids]
    logits = torch.zeros(2, 1, module.vocabulary)
    for rank, own in zip(ranks, logits, strict=True):
        lists = {"query_starts": ints(0, 3), "sequence_lengths": ints(3), "block_table": ints([0])}
        rank.step(**{given: rows}, **lists, logits=own)
    for rank in ranks:
        rank.synchronize()
    assert torch.equal(*logits)
    assert_precise(logits[0, 0], reference(ids[None]).logits[0, -1])


def test_an_engine_drives_joined_ranks_and_keeps_their_weights(module):
    ranks = [mpkc.Model(module, shares(n), rank=n, device=f"virtual:{n}") for n in range(2)]
    mpkc.Model.join(ranks)
    with mpkc.Engine(ranks[0]) as engine:
        del ranks
        assert list(engine.submit(PROMPT, 4)) == TOKENS[:4]


def test_chat_opens_the_gpus_itself(chat_folder):
    alone, together = (
        mpkc.Chat(chat_folder, device="virtual", tensor_parallel=gpus, **SMALL) for gpus in (1, 2)
    )
    question = [{"role": "user", "content": "Hi"}]
    assert "".join(together.stream(question, max_tokens=6)) == "".join(
        alone.stream(question, max_tokens=6)
    )


def test_what_does_not_suit_is_refused(module, reference):
    with pytest.raises(mpkc.BadInput, match=r"expected bf16 \[128, 64\]"):
        mpkc.Model(module, load_weights())
    with pytest.raises(mpkc.BadInput, match="not for a live model"):
        mpkc.accelerate(reference, tensor_parallel=2)
