"""The graph level and the step level."""

import gc
import weakref

import mpkc
import numpy as np
import pytest
import torch
from tiny import CHECKPOINTS, LLAMA, PROMPT, SMALL, assert_precise, expected, load_weights

IDS = PROMPT[:5]


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def prefill(**more):
    tensors = {
        "token_ids": torch.tensor(IDS),
        "query_starts": ints(0, len(IDS)),
        "sequence_lengths": ints(len(IDS)),
        "block_table": ints([1]),
    }
    return tensors | more


def last_logits(model, **more):
    logits = torch.zeros(1, 256)
    model.step(**prefill(logits=logits, **more))
    model.synchronize()
    return logits[0]


@pytest.fixture
def weights():
    return load_weights()


@pytest.fixture(scope="module")
def wanted(reference):
    return reference(torch.tensor([IDS])).logits[0]


def test_the_graph_level_takes_numpy(model, wanted):
    tokens, logits = model.module.inputs[0], model.module.outputs[0]
    ids = np.array(IDS, tokens.dtype)
    ids.flags.writeable = False
    found = np.zeros((len(IDS), 256), logits.dtype)
    model.run({tokens.name: ids}, {logits.name: found})
    model.synchronize()
    assert_precise(found, wanted)
    with pytest.raises(mpkc.BadInput, match="is an output"):
        model.run({tokens.name: ids, logits.name: found}, {})


def test_a_step_of_a_prompt_has_more_rows_than_decode(module, weights, reference):
    ids = [(7 * index) % 256 for index in range(45)]
    assert module.max_rows < len(ids) <= module.prompt_rows
    model = mpkc.Model(module, weights, cache_positions=48)
    tensors = {
        "token_ids": ints(*ids),
        "query_starts": ints(0, len(ids)),
        "sequence_lengths": ints(len(ids)),
        "block_table": ints([2, 0, 1]),
    }
    with pytest.raises(mpkc.BadInput, match="expected 1 to 8"):
        model.check_step(**tensors, tokens=ints(0))
    model.check_step(**tensors, tokens=ints(0), is_prompt=True)
    found = last_logits(model, **tensors, is_prompt=True)
    assert_precise(found, reference(torch.tensor([ids])).logits[0, -1])


def test_steps_fill_and_read_a_borrowed_cache(module, weights, reference):
    caches = [torch.full((3, 2, 16, 32), torch.nan).transpose(1, 2) for _ in module.caches]
    model = mpkc.Model(module, weights, caches=caches)
    assert model.device.name == "virtual"
    model.step(**prefill(tokens=ints(0)))
    logits, tokens = torch.zeros(2, 256), torch.zeros(2, dtype=torch.int64)
    model.step(
        token_ids=ints(7, 8, 9, 0),
        query_starts=ints(0, 1, 3),
        sequence_lengths=ints(6, 2),
        positions=ints(5, 0, 1, 0),
        block_table=ints(1, 2),
        block_table_starts=ints(0, 1),
        slot_mapping=torch.tensor([21, 32, 33, -1]),
        output_rows=ints(1, 0),
        logits=logits,
        tokens=tokens,
        embeddings=None,
    )
    model.synchronize()

    longer = reference(torch.tensor([[*IDS, 7]]))
    assert_precise(logits[0], reference(torch.tensor([[8]])).logits[0, -1])
    assert_precise(logits[1], longer.logits[0, -1])
    assert torch.equal(tokens, logits.argmax(1))
    assert_precise(caches[3][1, :6], longer.cache.layers[1].values[0].transpose(0, 1))
    assert caches[3][0].isnan().all()


def test_each_cache_group_takes_a_block_table_and_a_window_reuses_its_pages():
    folder = CHECKPOINTS / "gemma3-odd-v4"
    prompt, _, wanted = expected(folder)
    module = mpkc.compile(folder, device="virtual", page_size=4, **SMALL)
    assert module.cache_groups == ((9, (0, 1, 2, 3, 6, 7)), (None, (4, 5)))
    caches = [
        torch.full((3 if index in module.cache_groups[0].caches else 7, *spec.shape[1:]), torch.nan)
        for index, spec in enumerate(module.caches)
    ]
    model = mpkc.Model(module, folder, caches=caches)
    entries, logits = ints(range(7)), torch.zeros(1, module.vocabulary)
    for position, token in enumerate(prompt):
        step = {
            "token_ids": ints(token),
            "query_starts": ints(0, 1),
            "sequence_lengths": ints(position + 1),
            "logits": logits,
        }
        model.step(**step, block_tables=[entries % 3, entries])
    model.synchronize()
    assert_precise(logits[0], wanted[0])
    with pytest.raises(mpkc.BadInput, match="has 1 block_tables; expected 2"):
        model.step(**step, block_tables=[entries])
    with pytest.raises(TypeError, match="block_tables has type Tensor"):
        model.step(**step, block_tables=entries)


def test_windows_alone_need_no_cache_as_long_as_the_sequence():
    folder = CHECKPOINTS / "mistral-window-v4"
    prompt, tokens, wanted = expected(folder)
    module = mpkc.compile(folder, device="virtual", page_size=2, **SMALL)

    def lent(pages):
        caches = [torch.full((pages, *spec.shape[1:]), torch.nan) for spec in module.caches]
        return mpkc.Model(module, folder, caches=caches)

    # A window of 7 spans 4 pages.
    assert len(prompt) > 8
    model, logits = lent(4), torch.zeros(1, module.vocabulary)
    for position, token in enumerate(prompt):
        model.step(
            token_ids=ints(token),
            query_starts=ints(0, 1),
            sequence_lengths=ints(position + 1),
            block_table=ints(range(len(prompt))) % 4,
            logits=logits,
        )
    model.synchronize()
    assert_precise(logits[0], wanted[0])
    with mpkc.Engine(model) as engine:
        requests = [engine.submit(prompt, len(tokens)) for _ in range(2)]
        assert [list(request) for request in requests] == [list(tokens)] * 2
    with mpkc.Engine(lent(3)) as engine, pytest.raises(mpkc.BadInput, match="which holds 6"):
        engine.submit(prompt, 1)


def test_embeddings_in_and_hidden_states_out(weights, reference):
    module = mpkc.compile(LLAMA, device="virtual", hidden_states=True, **SMALL)
    model = mpkc.Model(module, weights)
    found, embeddings = torch.zeros(1, 64), weights["model.embed_tokens.weight"][IDS]
    model.step(**prefill(token_ids=None, embeddings=embeddings, hidden_states=found))
    model.synchronize()
    assert_precise(found[0], reference.model(torch.tensor([IDS])).last_hidden_state[0, -1])


def test_packed_sampling_means_what_the_engine_is_told(model):
    samplings = [
        mpkc.Sampling(temperature=3, top_k=40, top_p=0.9, seed=2**64 - 1 - row) for row in range(4)
    ]
    tokens, packed = ints(0, 0, 0, 0), torch.tensor([each.pack() for each in samplings])
    model.step(**prefill(output_rows=ints(4, 4, 4, 4), sampling=packed, tokens=tokens))
    model.synchronize()
    assert len(set(tokens.tolist())) > 1
    with mpkc.Engine(model) as engine:
        assert [next(engine.submit(IDS, 1, sampling=each)) for each in samplings] == tokens.tolist()


def test_fused_weights_bind_and_unused_ones_are_passed_over(module, weights, wanted):
    for layer in ("model.layers.0", "model.layers.1"):
        for part, fused, names in (("self_attn", "qkv", "qkv"), ("mlp", "gate_up", ("gate", "up"))):
            pieces = [weights.pop(f"{layer}.{part}.{name}_proj.weight") for name in names]
            weights[f"{layer}.{part}.{fused}_proj.weight"] = torch.cat(pieces)
    weights["mask"] = torch.zeros(3, dtype=torch.bool)
    assert_precise(last_logits(mpkc.Model(module, weights)), wanted[-1])


def test_an_update_in_place_takes_effect(module, weights, wanted):
    model = mpkc.Model(module, weights)
    assert_precise(last_logits(model), wanted[-1])
    weights["lm_head.weight"].mul_(-2)
    assert_precise(last_logits(model), -2 * wanted[-1])


def test_borrowed_memory_lasts_as_long_as_the_model(module, weights, wanted):
    bits = weights["lm_head.weight"].view(torch.int16).numpy().copy()
    parameter = torch.nn.Parameter(torch.from_numpy(bits).view(torch.bfloat16))
    caches = [np.zeros((2, 16, 2, 32), np.float32) for _ in module.caches]
    watched = [weakref.ref(bits), weakref.ref(caches[0])]
    model = mpkc.Model(module, weights | {"lm_head.weight": parameter}, caches=caches)
    # As Module.to does.
    parameter.data = torch.zeros(1)
    del bits, caches, parameter
    gc.collect()
    assert all(each() is not None for each in watched)
    assert_precise(last_logits(model), wanted[-1])
    del model
    assert all(each() is None for each in watched)


def test_wrong_data_is_raised_by_synchronize_once(model, wanted):
    model.step(**prefill(token_ids=ints(1, 2, 256, 4, 5), tokens=ints(0)))
    with pytest.raises(mpkc.BadInput, match="token"):
        model.synchronize()
    assert_precise(last_logits(model), wanted[-1])


def read_only(array):
    array.flags.writeable = False
    return array


class OnAGpu:
    def __dlpack_device__(self):
        return 2, 1


@pytest.mark.parametrize(
    ("tensors", "error", "message"),
    [
        ({"token": ints(0)}, TypeError, "'token'; expected .* tokens"),
        ({"token_ids": IDS}, TypeError, "token_ids has type list"),
        ({"token_ids": OnAGpu()}, mpkc.BadInput, "token_ids is on cuda:1; expected it on the CPU"),
        ({"token_ids": ints(*IDS).to("meta")}, mpkc.BadInput, "token_ids"),
        ({"token_ids": ints(*IDS).to_sparse()}, mpkc.BadInput, "token_ids cannot be shared"),
        ({"token_ids": ints(*IDS).short()}, mpkc.BadInput, "'token_ids' is i16"),
        ({"token_ids": ints(*IDS).cfloat()}, mpkc.BadInput, "token_ids has type complex64"),
        ({"token_ids": ints(1).expand(5)}, mpkc.BadInput, "token_ids is one element broadcast"),
        ({"token_ids": ints(*IDS, *IDS)[::2]}, mpkc.BadInput, "token_ids"),
        ({"token_ids": ints(*range(9))}, mpkc.BadInput, "token_ids"),
        ({"token_ids": torch.zeros([1] * 9)}, mpkc.BadInput, "token_ids has rank 9"),
        ({"logits": torch.zeros(1, 255)}, mpkc.BadInput, "logits"),
        ({"tokens": read_only(np.zeros(1, np.int32))}, mpkc.BadInput, "tokens is read-only"),
        ({"sampling": torch.zeros(0, 3).long()}, mpkc.BadInput, r"dense int64 \[1, 3\]"),
    ],
)
def test_step_refusals(model, tensors, error, message):
    model.check_step(**prefill(tokens=ints(0)))
    for call in (model.check_step, model.step):
        with pytest.raises(error, match=message):
            call(**prefill(tokens=ints(0)) | tensors)


def test_the_virtual_gpu_has_no_streams(model):
    with pytest.raises(mpkc.BadInput, match="no streams"):
        model.step(**prefill(tokens=ints(0)), stream=64)


def test_binding_refusals(module, weights):
    head = weights.pop("lm_head.weight")
    for wrong in ({}, {"lm_head.weight": head.half()}, {"lm_head.weight": head.T.contiguous().T}):
        with pytest.raises(mpkc.BadInput, match="lm_head.weight"):
            mpkc.Model(module, weights | wrong)
    with pytest.raises(mpkc.BadInput, match="caches has 0 tensors; expected 4"):
        mpkc.Model(module, LLAMA, caches=[])
    with pytest.raises(TypeError, match="weights has type Linear; expected tensors by name"):
        mpkc.Model(module, torch.nn.Linear(1, 1))
    with pytest.raises(TypeError, match="module has type PosixPath"):
        mpkc.Model(LLAMA, LLAMA)


def test_a_sanitized_step_is_clean(module, weights, wanted):
    model = mpkc.Model(module, weights, cache_positions=32, device=mpkc.Device(sanitize=True))
    assert_precise(last_logits(model), wanted[-1])
