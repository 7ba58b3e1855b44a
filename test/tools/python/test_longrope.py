"""A sequence starts with the short factors and is taken in again when it outgrows them."""

import json

import mpkc
import numpy as np
import pytest
import torch
from tiny import CHECKPOINTS, SMALL, SMALL_FLAGS, assert_precise, run_mpkc
from transformers import AutoModelForCausalLM

# Its original context is 64.
PHI = CHECKPOINTS / "phi3-longrope-short-v4"


def generated(prompt, count, folder=PHI):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    output = model.generate(
        torch.tensor([prompt]),
        max_new_tokens=count,
        return_dict_in_generate=True,
        output_logits=True,
    )
    return output.sequences[0, len(prompt) :].tolist(), torch.cat(output.logits)


@pytest.fixture(scope="module")
def phi():
    return mpkc.Model(mpkc.compile(PHI, device="virtual", **SMALL), PHI, device="virtual")


def test_each_request_of_a_batch_changes_where_transformers_does(phi):
    cases = [(list(range(length)), count) for length, count in [(62, 3), (62, 7), (64, 3), (65, 2)]]
    logits = [torch.zeros(count, phi.module.vocabulary) for _, count in cases]
    with mpkc.Engine(phi, prefill_chunk=5) as engine:
        requests = [
            engine.submit(*case, logits=kept) for case, kept in zip(cases, logits, strict=True)
        ]
        for case, request, kept in zip(cases, requests, logits, strict=True):
            tokens, wanted = generated(*case)
            assert (list(request), request.finish_reason) == (tokens, "length")
            assert_precise(kept, wanted)
        assert engine.info().free_pages == engine.info().pages


def test_max_tokens_changes_no_sampled_token(phi):
    sampling = mpkc.Sampling(temperature=0.5, seed=3)
    with mpkc.Engine(phi) as engine:
        *shorter, whole = (
            list(engine.submit(range(60), count, sampling=sampling)) for count in (5, 6, 9)
        )
        assert shorter == [whole[:5], whole[:6]]
        # The fifth token is the last that has the short factors.
        stopped = engine.submit(range(60), 9, sampling=sampling, stop_tokens=[whole[4]])
        assert list(stopped) == whole[: whole.index(whole[4]) + 1]


def assert_the_command_agrees(folder, prompt, count, flags, file):
    ids = ",".join(map(str, prompt))
    flags = ["--ids", ids, "-n", count, "--logits", file, "--json", *SMALL_FLAGS, *flags]
    line = json.loads(run_mpkc("run", folder, *flags).stdout)
    tokens, logits = generated(prompt, count, folder)
    assert (line["tokens"], line["launches"]) == (tokens, 1)
    assert_precise(np.load(file), logits)


def test_the_command_does_so_in_one_launch(tmp_path):
    assert_the_command_agrees(PHI, [5, 6, 7, 8, 9, 10], 62, [], tmp_path / "logits.npy")


@pytest.mark.full
def test_several_gpus_do_so_together(tmp_path):
    folder, flags = CHECKPOINTS / "phi3-longrope-long", ["--tensor-parallel", 3, "--sanitize"]
    assert_the_command_agrees(folder, list(range(30)), 6, flags, tmp_path / "logits.npy")


@pytest.mark.full
def test_a_benchmark_times_no_prompt_where_the_factors_change():
    flags = ["--workers", 2, "--max-rows", 8, "--json"]
    before, at = (
        json.loads(run_mpkc("bench", PHI, "--context", context, *flags).stdout)["step_us"]
        for context in (64, 65)
    )
    assert at == pytest.approx(before, rel=0.1)


@pytest.mark.full
def test_layers_may_change_at_different_lengths():
    nodes = [
        {"name": "ids", "op": "tokens"},
        {"name": "x0", "op": "embedding", "tokens": "ids", "table": "table"},
    ]
    for layer, length in enumerate((5, 3)):
        x, turned = f"x{layer}", f"turned{layer}"
        speeds = {"radians": [1] * 8, "long_radians": [0.5] * 8, "original_context": length}
        attention = {"query": turned, "key": turned, "value": x, "head_size": 16}
        nodes += [
            {"name": turned, "op": "rotary", "input": x, "head_size": 16, "frequencies": speeds},
            {"name": f"x{layer + 1}", "op": "attention", **attention},
        ]
    graph = {
        "format": "mpk.graph",
        "version": 2,
        "context_length": 32,
        "weights": [{"name": "table", "dtype": "f32", "shape": [16, 16]}],
        "nodes": nodes,
        "outputs": {"logits": "x2"},
    }
    table = torch.randn(16, 16, generator=torch.Generator().manual_seed(0))
    model = mpkc.Model(mpkc.compile(graph, device="virtual", **SMALL), {"table": table})
    assert model.module.short_context == 3
    ids, found = [1, 2], torch.zeros(7, 16)
    with mpkc.Engine(model) as engine:
        ids += list(engine.submit(ids, 7, logits=found))
    # The graph level has no cache, so the whole sequence has the variants of its length.
    for length, row in enumerate(found, start=2):
        wanted = torch.zeros(length, 16)
        model.run({"tokens": torch.tensor(ids[:length], dtype=torch.int32)}, {"logits": wanted})
        model.synchronize()
        assert_precise(row, wanted[-1])
