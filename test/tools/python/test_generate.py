"""A live transformers model."""

import copy

import mpkc
import pytest
import torch
import transformers
from tiny import CHECKPOINTS, LLAMA, PROMPT, SMALL, TOKENS, assert_precise, expected
from transformers import AutoModelForCausalLM

IDS = torch.tensor([PROMPT])
WITH_LOGITS = {"return_dict_in_generate": True, "output_logits": True}


def load(checkpoint=LLAMA):
    model = AutoModelForCausalLM.from_pretrained(checkpoint)
    # This changes no result, and makes PyTorch fail if it runs the model.
    model.model.embed_tokens.padding_idx = model.config.vocab_size
    return model


def new_tokens(model, count=3, **settings):
    return model.generate(IDS, max_new_tokens=count, **settings)[0, len(PROMPT) :].tolist()


@pytest.fixture
def live():
    return mpkc.accelerate(load(), **SMALL)


@pytest.fixture(scope="module")
def shared():
    return mpkc.accelerate(load(), **SMALL)


# The rows of qwen3-odd are not aligned.
@pytest.mark.parametrize("name", ["llama", "qwen2-tied-v4", "qwen3-odd"])
def test_tokens_and_logits_are_those_of_transformers(name):
    prompt, tokens, logits = expected(CHECKPOINTS / name)
    model = mpkc.accelerate(load(CHECKPOINTS / name), **SMALL)
    output = model.generate(torch.tensor([prompt]), max_new_tokens=4, **WITH_LOGITS)
    assert output.sequences.tolist() == [prompt + tokens[:4]]
    assert_precise(torch.cat(output.logits), logits[:4])


class Recorder:
    def __init__(self):
        self.calls = []

    def put(self, ids):
        self.calls.append(ids.tolist())

    def end(self):
        self.calls.append("end")


class After(transformers.StoppingCriteria):
    def __call__(self, ids, scores):
        return (ids[:, -1] == TOKENS[1]) | (ids.shape[1] >= len(PROMPT) + 4)


@pytest.mark.parametrize(
    "settings",
    [
        {"max_length": 14},
        {"max_new_tokens": 5, "eos_token_id": [TOKENS[1], 300], "pad_token_id": 3},
        {"max_new_tokens": 5, "eos_token_id": TOKENS[2], "prefill_chunk_size": 100},
        {"max_new_tokens": 900, "stopping_criteria": [After()]},
        {"max_new_tokens": 900, "stopping_criteria": [After()], "eos_token_id": 1},
        {"generation_config": transformers.GenerationConfig(max_new_tokens=2, min_p=0.5)},
        {"max_new_tokens": 2, "do_sample": True, "top_k": 1, "num_return_sequences": 2},
        {"max_new_tokens": 2, "do_sample": True, "top_p": 0.0, "min_p": 0.0},
        {"max_new_tokens": 2, "do_sample": True, "temperature": 1e-4, "num_beams": 1},
    ],
)
def test_a_padded_batch_is_streamed_and_returned_as_by_transformers(shared, reference, settings):
    ids = torch.tensor([PROMPT, [0] * 7 + PROMPT[:4]])
    results = []
    for model in (shared, reference):
        streamer = Recorder()
        output = model.generate(
            input_ids=ids, attention_mask=ids != 0, streamer=streamer, **settings
        )
        results.append((output.tolist(), output.dtype, streamer.calls))
    assert results[0] == results[1]


def test_sampling_follows_the_seed_of_torch(shared):
    def sample(seed):
        torch.manual_seed(seed)
        settings = {"do_sample": True, "temperature": 5.0, "num_return_sequences": 2}
        return shared.generate(IDS[:, :3], max_new_tokens=3, **settings).tolist()

    first = sample(1)
    assert first[0] != first[1]
    assert first == sample(1) != sample(2)


def test_a_pipeline_runs(live, reference, tokenizer):
    found, wanted = (
        transformers.pipeline("text-generation", model, tokenizer=tokenizer, device="cpu")(
            "Hello", max_new_tokens=4, do_sample=False, return_tensors=True
        )
        for model in (live, reference)
    )
    assert found == wanted


def test_an_update_in_place_takes_effect_without_binding_again(live, monkeypatch):
    before = live.generate(IDS, max_new_tokens=1, **WITH_LOGITS).logits[0]
    monkeypatch.delattr(mpkc._native, "Model")
    with torch.no_grad():
        live.lm_head.weight.mul_(-2)
    assert_precise(live.generate(IDS, max_new_tokens=1, **WITH_LOGITS).logits[0], -2 * before)


def test_weights_are_followed_when_they_move(live):
    twin = copy.deepcopy(live)
    live.lm_head.weight.data = live.lm_head.weight.flip(0)
    assert new_tokens(live, 1) == [255 - TOKENS[0]]
    assert new_tokens(twin) == TOKENS[:3]
    assert new_tokens(twin.float()) == TOKENS[:3]


def test_the_cache_grows_with_the_batch(monkeypatch):
    model = mpkc.accelerate(load(), max_context=16, **SMALL)
    pages, close = [], mpkc.Engine.close
    monkeypatch.setattr(
        mpkc.Engine, "close", lambda self: (pages.append(self.info()[1]), close(self))
    )
    for batch in (1, 3, 1, 9):
        output = model.generate(IDS[:, :2].expand(batch, 2), max_new_tokens=1)
        assert len(set(output[:, -1].tolist())) == 1
    assert pages == [1, 3, 3, 8]
    with pytest.raises(mpkc.BadInput, match="need 17 positions, and the context is 16"):
        new_tokens(model, 6)


def test_deleting_generate_returns_to_pytorch(live):
    del mpkc.accelerate(live, **SMALL).generate
    with pytest.raises(AssertionError, match="Padding_idx"):
        new_tokens(live)


@pytest.mark.parametrize(
    "setting",
    [
        {"num_beams": 2},
        {"repetition_penalty": 1.1},
        {"min_new_tokens": 2},
        {"min_p": 0.1},
        {"forced_eos_token_id": 0},
        {"guidance_scale": 0},
        {"bad_words_ids": [[1]]},
        {"stop_strings": "."},
        {"prompt_lookup_num_tokens": 2},
        {"cache_implementation": "paged"},
        {"output_scores": True},
        {"output_hidden_states": True},
        {"logits_processor": [transformers.TopKLogitsWarper(1)]},
        {"position_ids": IDS},
        {"inputs_embeds": torch.zeros(1, 1, 64)},
        {"cache": transformers.DynamicCache()},
        {"custom_generate": "some/repository"},
        {"misspelt": 1},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_what_is_not_implemented_is_refused_by_name(shared, setting):
    with pytest.raises(mpkc.BadInput, match=f"does not implement {next(iter(setting))};"):
        new_tokens(shared, do_sample=True, **setting)


def test_inherited_settings_are_refused_until_they_are_turned_off(live):
    with pytest.raises(mpkc.BadInput, match="num_beams"):
        live.generate(IDS, transformers.GenerationConfig(num_beams=2))
    live.generation_config.repetition_penalty = 1.05
    with pytest.raises(mpkc.BadInput, match="generation_config.* pass repetition_penalty=1.0"):
        new_tokens(live)
    assert new_tokens(live, repetition_penalty=1.0) == TOKENS[:3]


def test_the_cache_setting_of_gemma_is_no_obstacle(live):
    live.generation_config.cache_implementation = "hybrid"
    assert new_tokens(live) == TOKENS[:3]


def test_quantising_is_refused(live):
    with pytest.raises(mpkc.BadInput, match="quantize is not for a live model.* mpkc.Chat"):
        mpkc.accelerate(load(), quantize="int8")
    live.config.quantization_config = {"quant_method": "fp8"}
    with pytest.raises(mpkc.BadInput, match="the model is quantised.* mpkc.Chat"):
        new_tokens(live)


def test_right_padding_is_refused(shared):
    with pytest.raises(mpkc.BadInput, match="pads on the right"):
        new_tokens(shared, attention_mask=torch.tensor([[1] * 10 + [0]]))


def test_a_model_that_computes_something_else_is_refused(live):
    hook = live.model.layers[1].register_forward_hook(lambda *_: None)
    with pytest.raises(mpkc.BadInput, match="model.layers.1 has a forward hook"):
        new_tokens(live)
    hook.remove()
    mlp = live.model.layers[0].mlp
    activation, mlp.act_fn = mlp.act_fn, torch.nn.ReLU()
    with pytest.raises(mpkc.BadInput, match="model.layers.0.mlp.act_fn is a ReLU"):
        new_tokens(live)
    mlp.act_fn = activation
    live.lm_head.adapter = torch.nn.Parameter(torch.zeros(4, dtype=torch.bfloat16))
    with pytest.raises(mpkc.BadInput, match="lm_head.adapter"):
        new_tokens(live)

    class Custom(transformers.LlamaForCausalLM):
        pass

    with pytest.raises(mpkc.BadInput, match="Custom"):
        mpkc.accelerate(Custom(live.config), **SMALL)
    with pytest.raises(TypeError, match="LlamaModel"):
        mpkc.accelerate(live.model)
    with pytest.raises(mpkc.BadInput, match="model.embed_tokens.weight"):
        mpkc.accelerate(load().to("meta"))


def test_the_hooks_of_transformers_itself_are_no_obstacle():
    model = AutoModelForCausalLM.from_pretrained(LLAMA)
    model(IDS, output_hidden_states=True)
    assert model.model.layers[0]._forward_hooks
    assert new_tokens(mpkc.accelerate(model, **SMALL)) == TOKENS[:3]
