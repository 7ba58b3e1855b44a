import gc
import signal
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import mpkc
import numpy as np
import pytest
import torch
from tiny import LOGITS, PROMPT, TOKENS, assert_precise, greedy, load_weights

# Far more than a test waits for.
ENDLESS = 1000


@pytest.fixture
def engine(model):
    with mpkc.Engine(model) as engine:
        yield engine


def wait_until_idle(engine):
    deadline = time.monotonic() + 60
    while (info := engine.info()).open_requests:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert info.free_pages == info.pages


def test_tokens_and_logits_are_those_of_transformers(engine):
    logits = np.zeros((6, 256), np.float32)
    request = engine.submit(np.array(PROMPT), 6, logits=logits)
    assert request.finish_reason is None
    assert list(request) == TOKENS[:6]
    assert (request.finish_reason, list(request)) == ("length", [])
    assert_precise(logits, LOGITS[:6])


def test_a_stop_token_ends_the_tokens(engine):
    request = engine.submit(PROMPT, 9, stop_tokens={0, TOKENS[2]})
    assert (list(request), request.finish_reason) == (TOKENS[:3], "stop")


def test_requests_are_read_in_any_order_and_from_any_thread(model, reference):
    prompts = [PROMPT[start:] for start in range(4, 10)]
    wanted = [greedy(reference, prompt, 4) for prompt in prompts]
    with mpkc.Engine(model, max_batch=2, prefill_chunk=3) as engine, ThreadPoolExecutor(6) as pool:
        requests = [engine.submit(prompt, 4) for prompt in prompts]
        assert [list(request) for request in reversed(requests)] == wanted[::-1]
        assert list(pool.map(lambda prompt: list(engine.submit(prompt, 4)), prompts)) == wanted


def test_sampling_follows_its_settings(engine):
    def sample(**settings):
        return list(engine.submit(PROMPT, 4, sampling=mpkc.Sampling(temperature=5, **settings)))

    assert sample(seed=1) == sample(seed=1) != sample(seed=2)
    assert sample(top_k=1) == sample(top_p=1e-6) == TOKENS[:4]


def test_cancelling_gives_the_pages_back(engine):
    request = engine.submit(PROMPT, ENDLESS)
    assert next(request) == TOKENS[0]
    request.cancel()
    assert len(list(request)) < ENDLESS - 1
    assert request.finish_reason == "cancelled"
    wait_until_idle(engine)


def test_a_dropped_request_is_cancelled_and_keeps_its_logits_until_it_ends(engine):
    memory = np.full((ENDLESS, 256), np.nan, np.float32)
    logits = torch.from_numpy(lent := memory.view())
    watched = weakref.ref(lent)
    request = engine.submit(PROMPT, ENDLESS, logits=logits)
    next(request)
    del logits, lent, request
    assert watched() is not None
    wait_until_idle(engine)
    assert watched() is None
    assert np.isnan(memory[-1]).all()


def test_a_request_outlives_all_other_handles(module):
    weights = load_weights()
    request = mpkc.Engine(mpkc.Model(module, weights)).submit(PROMPT, 3)
    del weights
    gc.collect()
    assert list(request) == TOKENS[:3]


def test_closing_ends_readers_and_gives_the_model_back(model):
    with ThreadPoolExecutor(1) as pool, mpkc.Engine(model) as engine:
        with pytest.raises(mpkc.BadInput, match="engine"):
            mpkc.Engine(model)
        request = engine.submit(PROMPT, ENDLESS)
        next(request)
        reader = pool.submit(list, request)
    assert len(reader.result()) < ENDLESS - 1
    assert request.finish_reason == "cancelled"
    engine.close()
    request.cancel()
    with pytest.raises(mpkc.BadInput, match="closed"):
        engine.submit(PROMPT, 1)
    with mpkc.Engine(model) as engine:
        assert list(engine.submit(PROMPT, 1)) == TOKENS[:1]


def test_closing_keeps_the_tokens_that_were_made(model):
    logits = np.full((ENDLESS, 256), np.nan, np.float32)
    with mpkc.Engine(model, max_batch=2, slice_ms=2**62) as engine:
        brief = engine.submit(PROMPT, 3)
        endless = engine.submit(PROMPT, ENDLESS, logits=logits)
        waiting = [engine.submit(PROMPT, ENDLESS) for _ in range(300)]
        engine.info()
        deadline = time.monotonic() + 60
        while np.isnan(logits[5]).any():
            assert time.monotonic() < deadline
            time.sleep(0.001)
    assert (list(brief), brief.finish_reason) == (TOKENS[:3], "length")
    tokens = list(endless)
    assert (tokens[:6], endless.finish_reason) == (TOKENS[:6], "cancelled")
    assert len(tokens) == np.isfinite(logits).all(axis=1).sum()
    assert (list(waiting[-1]), waiting[-1].finish_reason) == ([], "cancelled")


@pytest.mark.full
def test_short_slices_change_no_token(model):
    with mpkc.Engine(model, slice_ms=1) as engine:
        assert list(engine.submit(PROMPT, ENDLESS))[: len(TOKENS)] == TOKENS
        assert engine.info().launches > 1


def test_a_signal_interrupts_the_wait_for_a_token(engine):
    logits = np.full((1, 256), np.nan, np.float32)
    request = engine.submit([1] * ENDLESS, 1, logits=logits)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            next(request)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert np.isnan(logits).all()


def test_logits_that_are_not_finite_fail_one_request(module):
    weights = load_weights()
    weights["model.embed_tokens.weight"][0] = torch.nan
    with mpkc.Engine(mpkc.Model(module, weights)) as engine:
        poisoned, sound = engine.submit([0], 2), engine.submit(PROMPT, 2)
        with pytest.raises(mpkc.Failure, match="not finite"):
            list(poisoned)
        assert list(sound) == TOKENS[:2]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"prompt": "text"}, TypeError, "prompt has type str; expected a list of token ids"),
        ({"prompt": torch.tensor([[1]])}, TypeError, r"prompt\[0\] has type list"),
        ({"prompt": [1, 2**31]}, mpkc.BadInput, r"prompt\[1\] is 2147483648"),
        ({"prompt": [256]}, mpkc.BadInput, "256"),
        ({"prompt": []}, mpkc.BadInput, "prompt"),
        ({"max_tokens": 0}, mpkc.BadInput, "max_tokens is 0"),
        ({"max_tokens": 2**63 - 1}, mpkc.BadInput, "1024"),
        ({"stop_tokens": 2}, TypeError, "stop_tokens has type int"),
        ({"sampling": {"top_k": 1}}, TypeError, "expected an mpkc.Sampling"),
        ({"logits": torch.zeros(1, 256)}, mpkc.BadInput, "logits"),
    ],
)
def test_refusals(engine, arguments, error, message):
    with pytest.raises(error, match=message):
        engine.submit(**{"prompt": [1], "max_tokens": 2} | arguments)
    assert engine.info().open_requests == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("temperature", value) for value in (-1, float("nan"), 1e39)],
        *[("top_p", value) for value in (0, 1e-60, 1.5)],
        ("top_k", -1),
        ("seed", 2**64),
    ],
)
def test_sampling_refusals(name, value):
    with pytest.raises(mpkc.BadInput, match=f"{name} is "):
        mpkc.Sampling(**{name: value})


@pytest.mark.parametrize(("name", "value"), [("top_k", 5), ("top_p", 0.9)])
def test_a_filter_needs_a_temperature_which_may_be_zero(engine, name, value):
    with pytest.raises(mpkc.BadInput, match=f"{name} has no effect without a temperature; add"):
        mpkc.Sampling(**{name: value})
    sampling = mpkc.Sampling(temperature=0, **{name: value})
    assert list(engine.submit(PROMPT, 2, sampling=sampling)) == TOKENS[:2]
