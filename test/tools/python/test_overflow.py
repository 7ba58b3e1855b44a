"""A value that overflows float16 fails its request. Gemma 2's soft caps would hide an infinity."""

import mpkc
import pytest
import torch
from tiny import CHECKPOINTS, run_mpkc
from transformers import AutoConfig, AutoModelForCausalLM

OPTIONS = {"workers": 2, "max_rows": 8}
SOUND, LOUD = [5, 6, 7], [0, 6, 7, 0]
LAYER = "model.layers.0."


def gemma(name=None, value=60000):
    """Only token 0 has anything in the first hidden column, and that is what the weight meets."""
    changes = {"hidden_size": 48, "intermediate_size": 64, "tie_word_embeddings": False}
    config = AutoConfig.from_pretrained(
        CHECKPOINTS / "gemma2-odd-v4", initializer_range=0.2, **changes
    )
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype="float16", attn_implementation="eager")
    weights = dict(model.eval().requires_grad_(False).named_parameters())
    for key, weight in weights.items():
        if "o_proj" in key or "down_proj" in key:
            weight[0] = 0
    weights["model.embed_tokens.weight"][:, 0] = 0
    weights["model.embed_tokens.weight"][0, 0] = 10
    if name:
        weights[f"{name}.weight"].view(-1)[0] = value
    return model


def bound(model, **options):
    config = model.config.to_dict()
    module = mpkc.compile(config, device="virtual", weight_dtype=torch.float16, **OPTIONS | options)
    return mpkc.Model(module, dict(model.named_parameters()))


def assert_near(logits, model, prompt):
    wanted = model.float()(torch.tensor([prompt])).logits[0, -1]
    assert (logits[0] - wanted).norm() < 0.01 * wanted.norm()


def step(model, ids, **results):
    lists = {
        "token_ids": ids,
        "query_starts": [0, len(ids)],
        "sequence_lengths": [len(ids)],
        "block_table": [[0]],
    }
    model.step(
        **{name: torch.tensor(each, dtype=torch.int32) for name, each in lists.items()}, **results
    )
    model.synchronize()


@pytest.mark.parametrize("value", [60000, -60000])
@pytest.mark.parametrize(
    "name",
    [
        *(f"{LAYER}self_attn.{part}_proj" for part in "qkv"),
        f"{LAYER}input_layernorm",
        f"{LAYER}pre_feedforward_layernorm",
        "model.norm",
    ],
)
def test_an_overflow_fails_its_request_and_no_other(name, value):
    model = gemma(name, value)
    logits = torch.zeros(1, model.config.vocab_size)
    with mpkc.Engine(bound(model)) as engine:
        greedy = engine.submit(LOUD, 2)
        sound = engine.submit(SOUND, 1, logits=logits)
        sampled = engine.submit(LOUD, 2, sampling=mpkc.Sampling(temperature=1, top_k=5))
        for request in (greedy, sampled):
            with pytest.raises(mpkc.Failure, match=r"float16 .* overflowed"):
                next(request)
        assert len(list(sound)) == 1
    assert_near(logits, model, SOUND)


def test_a_value_just_within_the_range_is_kept():
    # The norm makes about 6.9 of that column.
    model = gemma(f"{LAYER}self_attn.v_proj", 9000)
    logits = torch.zeros(1, model.config.vocab_size)
    step(bound(model), LOUD, logits=logits)
    assert_near(logits, model, LOUD)


@pytest.mark.parametrize(
    "result", ["logits", "tokens", pytest.param("hidden_states", marks=pytest.mark.full)]
)
def test_a_step_reports_it_whatever_result_it_gives(result):
    model = gemma(f"{LAYER}self_attn.k_proj")
    stepped = bound(model, hidden_states=result == "hidden_states")
    tensor = {
        "logits": torch.zeros(1, model.config.vocab_size),
        "tokens": torch.zeros(1, dtype=torch.int32),
        "hidden_states": torch.zeros(1, model.config.hidden_size),
    }[result]
    with pytest.raises(mpkc.Failure, match=r"of output 0 .* overflowed float16"):
        step(stepped, LOUD, **{result: tensor})
    step(stepped, SOUND, **{result: tensor})


@pytest.mark.parametrize("mode", [["-n", 1], ["--score"]])
def test_the_command_fails_and_names_the_cause(mode, tmp_path):
    gemma(f"{LAYER}self_attn.k_proj").save_pretrained(tmp_path)
    flags = ["--ids", "0,6,7", "--workers", 2, "--max-rows", 8, *mode]
    result = run_mpkc("run", tmp_path, *flags, status=1)
    assert result.stdout == ""
    assert "overflowed float16, which --precise avoids" in result.stderr


@pytest.mark.full
def test_precise_gives_the_result_instead():
    model = gemma(f"{LAYER}self_attn.k_proj")
    logits = torch.zeros(1, model.config.vocab_size)
    step(bound(model, precise=True), LOUD, logits=logits)
    assert_near(logits, model, LOUD)
