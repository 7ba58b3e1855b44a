"""A live model that does not compute what its config says is refused. An ordinary one is not."""

import functools
import sys
import types

import mpkc
import pytest
import torch
import transformers
from mpkc._patches import require_unpatched
from mpkc._pristine import Pristine
from tiny import CHECKPOINTS, LLAMA, PROMPT, SMALL, TOKENS, greedy
from transformers import (
    AutoModelForCausalLM,
    activations,
    masking_utils,
    modeling_rope_utils,
    modeling_utils,
)
from transformers.models.cohere import modeling_cohere
from transformers.models.llama import modeling_llama

IDS = torch.tensor([PROMPT])
FOLDERS = sorted(each.parent.name for each in CHECKPOINTS.glob("*/config.json"))


def load(name="llama", **options):
    return AutoModelForCausalLM.from_pretrained(CHECKPOINTS / name, **options).requires_grad_(False)


def check(model):
    """What `generate` checks, without a kernel for each model."""
    layers = dict(model.named_modules(remove_duplicate=False))
    require_unpatched(model, layers)
    Pristine(model).require_same(model, layers)


def doubled(function):
    @functools.wraps(function)
    def patched(*positional, **keywords):
        return 2 * function(*positional, **keywords)

    return patched


def flat_frequencies(config, *_, **__):
    return torch.ones(config.head_dim // 2), 1.0


def blind_attention(module, query, *_, **__):
    return query.transpose(1, 2), None


def mlp(model):
    return model.model.layers[1].mlp


def attention(model):
    return model.model.layers[1].self_attn


def double_in(patch, owner, name):
    patch.setattr(owner, name, doubled(getattr(owner, name)))


def add_global_hook(_, patch):
    hooks = torch.nn.modules.module._global_forward_hooks
    patch.setitem(hooks, -1, lambda layer, _, out: -out if type(layer) is torch.nn.Linear else out)


def add_plain_bias(model, _):
    del model.lm_head.bias
    model.lm_head.bias = torch.ones(model.config.vocab_size, dtype=model.dtype)


class Negating(torch.nn.Parameter):
    @classmethod
    def __torch_function__(cls, function, _, positional=(), keywords=None):
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*positional, **(keywords or {}))
            return -result if function is torch.nn.functional.linear else result


def drop_out(model, patch):
    patch.setattr(attention(model), "attention_dropout", 0.9)
    model.train()


def drop_values(_, patch):
    update = transformers.DynamicCache.update
    patch.setattr(
        transformers.DynamicCache,
        "update",
        lambda own, k, v, *a, **b: update(own, k, 0 * v, *a, **b),
    )


def narrow_mask(model, patch):
    model.set_attn_implementation("eager")
    patch.setattr(masking_utils, "causal_mask_function", lambda b, h, q, k: k == q)


CHANGES = {
    "scaled_dot_product_attention is patched": lambda _, p: double_in(
        p, torch.nn.functional, "scaled_dot_product_attention"
    ),
    "DynamicCache.update is patched": drop_values,
    "causal_mask_function is patched": narrow_mask,
    "silu is patched with relu": lambda _, p: p.setattr(torch.nn.functional, "silu", torch.relu),
    "rotate_half is patched with neg": lambda _, p: p.setattr(
        modeling_llama, "rotate_half", torch.neg
    ),
    "forward is patched with relu": lambda _, p: p.setattr(
        activations.SiLUActivation, "forward", staticmethod(torch.relu)
    ),
    "weight of lm_head is a Negating": lambda m, p: p.setattr(
        m.lm_head, "weight", Negating(m.lm_head.weight.data)
    ),
    "hides its weight": lambda m, p: p.setitem(vars(m.lm_head), "weight", -m.lm_head.weight),
    "training mode with attention_dropout": drop_out,
    "lm_head has a bias": add_plain_bias,
    "model.layers.1.mlp has a patched forward": lambda m, p: double_in(p, mlp(m), "forward"),
    "model.layers.0.mlp has a patched forward": lambda m, p: p.setattr(
        m.model.layers[0].mlp, "forward", mlp(m).forward
    ),
    "LlamaMLP.forward is patched": lambda m, p: double_in(p, type(mlp(m)), "forward"),
    "Linear.forward is patched": lambda _, p: double_in(p, torch.nn.Linear, "forward"),
    "functional.silu is patched": lambda _, p: double_in(p, torch.nn.functional, "silu"),
    "rotate_half is patched": lambda _, p: double_in(p, modeling_llama, "rotate_half"),
    "rotate_half is patched .*cohere": lambda _, p: p.setattr(
        modeling_llama, "rotate_half", modeling_cohere.rotate_half
    ),
    "SiLUActivation.forward is patched": lambda _, p: p.setattr(
        activations.SiLUActivation, "forward", activations.NewGELUActivation.forward
    ),
    r"AttentionInterface\['sdpa'\]": lambda _, p: p.setitem(
        modeling_utils.ALL_ATTENTION_FUNCTIONS._global_mapping, "sdpa", blind_attention
    ),
    "every PyTorch module has a forward hook": add_global_hook,
    "self_attn.scaling is 1.0": lambda m, p: p.setattr(attention(m), "scaling", 1.0),
    "self_attn.is_causal is False": lambda m, p: p.setattr(attention(m), "is_causal", False),
    "norm.variance_epsilon": lambda m, p: p.setattr(m.model.norm, "variance_epsilon", 10.0),
    "attention_scaling": lambda m, p: p.setattr(m.model.rotary_emb, "attention_scaling", 2.0),
    "inv_freq has other values": lambda m, _: m.model.rotary_emb.inv_freq.data.mul_(0.998),
    "embed_tokens.max_norm": lambda m, p: p.setattr(m.model.embed_tokens, "max_norm", 0.01),
}


@pytest.fixture(scope="module")
def original_logits():
    return load()(IDS).logits


@pytest.mark.parametrize("message", CHANGES)
def test_a_change_is_refused_before_and_after_accelerate(monkeypatch, original_logits, message):
    model = mpkc.accelerate(load(), **SMALL)
    CHANGES[message](model, monkeypatch)
    assert not torch.equal(model(IDS).logits, original_logits)
    with pytest.raises(mpkc.BadInput, match=message):
        greedy(model, PROMPT, 1)
    with pytest.raises(mpkc.BadInput, match=message):
        mpkc.accelerate(model, **SMALL)


def test_a_change_that_is_undone_is_forgotten(monkeypatch):
    model = mpkc.accelerate(load(), **SMALL)
    monkeypatch.setattr(attention(model), "scaling", 1.0)
    double_in(monkeypatch, model, "forward")
    with pytest.raises(mpkc.BadInput, match="the model has a patched forward"):
        greedy(model, PROMPT, 1)
    monkeypatch.undo()
    assert greedy(model, PROMPT, 2) == TOKENS[:2]


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("llama", "rms_norm_eps", 0.1, "variance_epsilon"),
        ("llama", "hidden_act", "relu", "act_fn is a SiLU"),
        ("llama", "rope_parameters", {"rope_type": "default", "rope_theta": 99.0}, "inv_freq"),
        ("llama", "num_hidden_layers", 3, "model.layers.2 is missing"),
        ("gemma2-odd-v4", "sliding_window", 3, "sliding_window"),
        ("gemma3-odd-v4", "query_pre_attn_scalar", 7, "scaling"),
        ("gpt2-bare-v4", "layer_norm_epsilon", 0.1, "ln_1.eps"),
        ("gpt-neox-serial", "use_parallel_residual", True, "use_parallel_residual"),
        ("mixtral-5-v4", "num_experts_per_tok", 1, "top_k"),
    ],
)
def test_a_config_that_is_edited_after_the_model_is_made(name, key, value, message):
    model = load(name)
    setattr(model.config, key, value)
    with pytest.raises(mpkc.BadInput, match=message):
        check(model)


def test_patches_that_are_older_than_the_model(monkeypatch):
    class Norm(modeling_llama.LlamaRMSNorm):
        pass

    for patch, message in (
        (lambda p: p.setattr(modeling_llama, "LlamaRMSNorm", Norm), "LlamaRMSNorm is patched"),
        (
            lambda p: p.setitem(
                modeling_rope_utils.ROPE_INIT_FUNCTIONS, "linear", flat_frequencies
            ),
            "ROPE_INIT_FUNCTIONS",
        ),
    ):
        with monkeypatch.context() as scope, pytest.raises(mpkc.BadInput, match=message):
            patch(scope)
            check(load("llama-linear-f32"))


def test_buffers_of_other_families():
    gemma = load("gemma3-odd-v4")
    gemma.model.embed_tokens.embed_scale.fill_(1)
    with pytest.raises(mpkc.BadInput, match="embed_scale"):
        check(gemma)
    phi = load("phi3-longrope-long")
    phi(torch.arange(40)[None])
    check(phi)
    phi.model.rotary_emb.long_inv_freq *= 2
    with pytest.raises(mpkc.BadInput, match="long_inv_freq"):
        check(phi)


@pytest.mark.parametrize("name", FOLDERS)
def test_every_family_is_accepted_in_every_type(name):
    check(load(name))
    model = load(name, attn_implementation="eager", experts_implementation="eager")
    model(IDS % model.config.vocab_size, output_hidden_states=True)
    for dtype in (torch.float16, torch.float32, torch.bfloat16, torch.float32):
        check(model.to(dtype))


def test_ordinary_changes_are_accepted(monkeypatch):
    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", lambda _: None)
    model = transformers.LlamaForCausalLM(transformers.AutoConfig.from_pretrained(LLAMA))
    model.config.pad_token_id, model.config.use_cache = 3, False
    model.resize_token_embeddings(264, mean_resizing=False)
    model.set_attn_implementation("flex_attention")
    model.forward = torch.compile(model.forward)
    model.model.note = "mine"
    check(model.train())


def test_the_wrapper_of_a_device_map_is_accepted_but_not_what_it_hides(monkeypatch):
    """accelerate's hooks.add_hook_to_module leaves a layer in this state."""
    hooks = types.ModuleType("accelerate.hooks")
    monkeypatch.setitem(sys.modules, hooks.__name__, hooks)
    exec("def new_forward(layer, x): return layer._old_forward(x)", vars(hooks))
    model = load()
    layer = mlp(model)
    layer._old_forward, layer._hf_hook = layer.forward, type("AlignDevicesHook", (), {})()
    layer.forward = functools.update_wrapper(
        functools.partial(hooks.new_forward, layer), layer._old_forward
    )
    check(model)
    double_in(monkeypatch, layer, "_old_forward")
    with pytest.raises(mpkc.BadInput, match="patched forward"):
        check(model)
