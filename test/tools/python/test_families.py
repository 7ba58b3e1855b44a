"""What the families beyond Llama ask of borrowing, steps and live models."""

import mpkc
import pytest
import torch
from tiny import CHECKPOINTS, SMALL, assert_precise, expected
from transformers import AutoConfig, AutoModelForCausalLM

WITH_LOGITS = {"return_dict_in_generate": True, "output_logits": True}


def load(name, **options):
    """The default attention leaves out Gemma 2's soft cap, and the experts refuse odd widths."""
    eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
    options = {"dtype": "float32"} | eager | options
    return AutoModelForCausalLM.from_pretrained(CHECKPOINTS / name, **options).requires_grad_(False)


def made(name, **changes):
    """With random weights, and widths at which every row is aligned."""
    config = AutoConfig.from_pretrained(CHECKPOINTS / name, initializer_range=0.2, **changes)
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config, dtype="float32").eval().requires_grad_(False)


def compiled(model, **options):
    config = model.config.to_dict()
    return mpkc.compile(config, device="virtual", weight_dtype=model.dtype, **SMALL | options)


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def step(model, ids, length, pages, **results):
    model.step(
        token_ids=ints(*ids),
        query_starts=ints(0, len(ids)),
        sequence_lengths=ints(length),
        block_table=ints(pages),
        **results,
    )
    model.synchronize()


def assert_same_forward(model, reference, ids):
    logits = torch.zeros(len(ids), model.module.vocabulary)
    model.run({"tokens": ints(*ids)}, {"logits": logits})
    model.synchronize()
    assert_precise(logits, reference(torch.tensor([ids])).logits[0])


def assert_same_generation(live, reference, prompt, count):
    found, wanted = (
        model.generate(torch.tensor([prompt]), max_new_tokens=count, **WITH_LOGITS)
        for model in (live, reference)
    )
    assert found.sequences.tolist() == wanted.sequences.tolist()
    assert_precise(torch.cat(found.logits), torch.cat(wanted.logits))


@pytest.mark.parametrize(
    "name",
    [
        "gpt2-bare-v4",
        "gpt-neox-parallel-v4",
        *(
            pytest.param(name, marks=pytest.mark.full)
            for name in (
                *("gemma2-odd-v4", "gemma3-odd-v4", "gpt-neox-serial", "mistral-window-v4"),
                *("mixtral-5-v4", "phi3-longrope-long", "phi3-longrope-short-v4"),
                *("qwen3-moe-37-v4", "qwen3-moe-stacked", "olmo3-yarn-v4", "smollm3-window"),
                "granite-odd",
            )
        ),
    ],
)
def test_a_live_model_generates_as_transformers_does_also_after_an_update(name):
    prompt, tokens, logits = expected(CHECKPOINTS / name)
    with torch.inference_mode():
        live = load(name, dtype="auto")
    mpkc.accelerate(live, **SMALL)
    output = live.generate(torch.tensor([prompt]), max_new_tokens=4, **WITH_LOGITS)
    assert output.sequences.tolist() == [prompt + tokens[:4]]
    assert_precise(torch.cat(output.logits), logits[:4])

    reference = load(name)
    with torch.inference_mode():
        for weight in (*live.parameters(), *reference.parameters()):
            weight.copy_(weight.flip(0))
    assert_same_generation(live, reference, prompt[:5], 2)


@pytest.fixture(scope="module")
def mixtral():
    return made("mixtral-5-v4", hidden_size=48, intermediate_size=40, sliding_window=6)


@pytest.fixture(scope="module")
def mixtral_module(mixtral):
    return compiled(mixtral, page_size=4)


def test_experts_are_borrowed_as_transformers_holds_them(mixtral, mixtral_module):
    weights = dict(mixtral.named_parameters())
    name = "model.layers.1.mlp.experts.gate_up_proj"
    assert (name, "float32", (5, 80, 48)) in mixtral_module.weights
    model = mpkc.Model(mixtral_module, weights)
    assert_same_forward(model, mixtral, [3, 1, 4, 1, 5])
    weights[name][1:].mul_(-2)
    weights["model.layers.0.mlp.experts.down_proj"][:3].mul_(3)
    assert_same_forward(model, mixtral, [3, 1, 4, 1, 5])

    for wrong, message in (
        (torch.zeros(80, 5, 48), r"expected f32 \[5, 80, 48\]"),
        (torch.zeros(5, 81, 48)[:, :80], "gaps between its matrices"),
        (torch.zeros(5, 80, 49)[..., :48], "as experts always do"),
    ):
        with pytest.raises(mpkc.BadInput, match=message):
            mpkc.Model(mixtral_module, weights | {name: wrong})


def test_pages_before_the_window_are_not_read(mixtral, mixtral_module):
    caches = [torch.full((6, *spec.shape[1:]), torch.nan) for spec in mixtral_module.caches]
    model = mpkc.Model(mixtral_module, dict(mixtral.named_parameters()), caches=caches)
    ids, logits = list(range(20, 37)), torch.zeros(1, mixtral_module.vocabulary)
    step(model, ids[:8], 8, [1, 2], logits=logits)
    step(model, ids[8:13], 13, [1, 2, 3, 4], logits=logits)
    # The window of position 13 starts with position 8.
    for cache in caches:
        cache[1:3] = torch.nan
    step(model, ids[13:], 17, [0, 2, 3, 4, 1], logits=logits)
    assert_precise(logits[0], mixtral(torch.tensor([ids])).logits[0, -1])
    without_page = torch.zeros_like(logits)
    step(model, ids[13:], 17, [-1, 2, 3, 4, 1], logits=without_page)
    assert torch.equal(without_page, logits)
    with pytest.raises(mpkc.BadInput, match="page"):
        step(model, ids[13:], 17, [0, 2, -1, 4, 1], logits=logits)


def phi3():
    return made("phi3-longrope-long", hidden_size=72, intermediate_size=56, eos_token_id=None)


def test_fused_projections_are_borrowed_and_short_runs_have_the_short_factors():
    reference = phi3()
    module, weights = compiled(reference), dict(reference.named_parameters())
    assert module.short_context == 32
    assert set(module.weights) == {(name, "float32", each.shape) for name, each in weights.items()}
    model = mpkc.Model(module, weights)
    assert_same_forward(model, reference, [2, 7, 1, 8, 2, 8])
    weights["model.layers.0.self_attn.qkv_proj.weight"][72:].mul_(-2)
    weights["model.layers.1.mlp.gate_up_proj.weight"][56:].mul_(3)
    assert_same_forward(model, reference, [2, 7, 1, 8, 2, 8])


@pytest.mark.parametrize(("length", "count"), [(30, 3), (30, 6), (32, 2), (33, 2)])
def test_longrope_changes_its_factors_where_transformers_does(length, count):
    assert_same_generation(mpkc.accelerate(phi3(), **SMALL), phi3(), list(range(length)), count)


@pytest.mark.parametrize("name", ["gemma2-odd-v4", "granite-odd"])
def test_hidden_states_come_before_a_capped_or_scaled_head(name):
    reference, ids = load(name), [2, 7, 1, 8, 2, 8, 1]
    folder = CHECKPOINTS / name
    module = mpkc.compile(folder, device="virtual", hidden_states=True, **SMALL)
    found = torch.zeros(1, reference.config.hidden_size)
    step(mpkc.Model(module, folder, device="virtual"), ids, 7, [0], hidden_states=found)
    assert_precise(found[0], reference.model(torch.tensor([ids])).last_hidden_state[0, -1])


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("gpt2-bare-v4", {"n_embd": 48}, "c_attn.weight' is read transposed; .* strided_weights"),
        (
            "gpt-neox-serial",
            {"hidden_size": 40, "intermediate_size": 64},
            "query_key_value.weight' cannot be borrowed.* weights_path",
        ),
    ],
)
def test_what_cannot_be_read_in_place_is_refused_with_a_remedy(name, changes, message):
    model = made(name, **changes)
    with pytest.raises(mpkc.BadInput, match=message):
        mpkc.Model(compiled(model), dict(model.named_parameters()))


@pytest.mark.full
@pytest.mark.parametrize("name", ["awq-phi3", "fp8-block-qwen3-moe", "gptq-act-order-qwen2"])
def test_a_quantised_checkpoint_runs_from_a_hub_id(hub, name):
    folder = hub.repositories[f"tests/{name}"] = CHECKPOINTS.parent / "quantized" / name
    prompt, tokens, _ = expected(folder)
    module = mpkc.compile(f"tests/{name}", device="virtual", **SMALL)
    with mpkc.Engine(mpkc.Model(module, f"tests/{name}", device="virtual")) as engine:
        assert list(engine.submit(prompt, 4)) == tokens[:4]
