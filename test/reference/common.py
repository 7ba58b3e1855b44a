"""What the scripts that compute expected values with transformers share."""

import json

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

# Spreads the attention scores, so that single positions count in a long context.
KEY_GAIN = 2.2
# With a greater one, a table that is scaled up and is also the head makes each token repeat itself.
SCALED_TABLE_GAIN = 0.7


def set_up():
    # One thread fixes the order of sums.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def build(config, dtype, **options):
    """A model without special tokens, so that nothing stops its generation."""
    tokens = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
    return AutoModelForCausalLM.from_config(
        AutoConfig.for_model(**config, **tokens), dtype=dtype, **options
    )


def load(model, dtype, **options):
    """Casting a loaded model instead would round its rotary frequencies too."""
    return AutoModelForCausalLM.from_pretrained(model, dtype=dtype, **options)


def normal(rng, shape, deviation):
    """NumPy's numbers, unlike torch's, do not depend on the processor's vector width."""
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32)) * deviation


def neutral_value(model, name):
    """What makes a vector of weights do nothing."""
    return 0 if name.endswith("bias") or model.config.model_type.startswith("gemma") else 1


def deviation_of(model, name, shape):
    """For a matrix, or a stack of them."""
    owner = model.get_submodule(name.rpartition(".")[0])
    if isinstance(owner, Conv1D):
        return 1 / shape[0] ** 0.5
    if isinstance(owner, torch.nn.Embedding) and not model.config.tie_word_embeddings:
        return 1
    if hasattr(owner, "embed_scale"):
        return SCALED_TABLE_GAIN / shape[1] ** 0.5
    gain = 2 if isinstance(owner, torch.nn.Embedding) or "lm_head" in name else 1
    return gain / shape[-1] ** 0.5


def randomize(model, rng):
    """Keeps activations near 1. With transformers' own initialisation, attention is almost uniform,
    biases are 0 and norm weights are 1, which would hide most faults."""
    for name, parameter in model.named_parameters():
        shape = tuple(parameter.shape)
        if len(shape) == 1:
            parameter.copy_(neutral_value(model, name) + normal(rng, shape, 0.3))
        else:
            parameter.copy_(normal(rng, shape, deviation_of(model, name, shape)))
    for attention in model.modules():
        if hasattr(attention, "k_norm"):
            offset = 1 - neutral_value(model, "k_norm.weight")
            attention.k_norm.weight.add_(offset).mul_(KEY_GAIN).sub_(offset)
        elif hasattr(attention, "k_proj"):
            attention.k_proj.weight.mul_(KEY_GAIN)
        for fused in ("qkv_proj", "query_key_value", "c_attn"):
            if hasattr(attention, fused):
                getattr(attention, fused).weight.mul_(KEY_GAIN**0.5)


def greedy_steps(model, prompt):
    """Yields, without end, the logits that choose each next token."""
    ids, cache = prompt, None
    while True:
        output = model(torch.tensor([ids]), cache=cache, use_cache=True)
        logits = output.logits[0, -1]
        yield logits
        ids, cache = [int(logits.argmax())], output.cache


def margin(logits):
    best, second = logits.topk(2).values
    return float(best - second)


def relative_error(found, expected, dim=None):
    return (found.double() - expected).norm(dim=dim) / expected.double().norm(dim=dim)


def write_json(path, value):
    path.write_text(json.dumps(value) + "\n")
