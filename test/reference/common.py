"""What the scripts that compute expected values with transformers share."""

import json

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

# Spreads the attention scores, so that single positions count in a long context.
KEY_GAIN = 2.2


def set_up():
    # One thread fixes the order of sums.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def build(config, dtype):
    """A model without special tokens, so that nothing stops its generation."""
    tokens = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config, **tokens), dtype=dtype)


def load(model, dtype):
    """Casting a loaded model instead would round its rotary frequencies too."""
    return AutoModelForCausalLM.from_pretrained(model, dtype=dtype)


def normal(rng, shape, deviation):
    """NumPy's numbers, unlike torch's, do not depend on the processor's vector width."""
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32)) * deviation


def randomize(model, rng):
    """Keeps activations near 1. With transformers' own initialisation, attention is almost uniform,
    biases are 0 and norm weights are 1, which would hide most faults."""
    for name, parameter in model.named_parameters():
        shape = tuple(parameter.shape)
        if name.endswith("norm.weight"):
            values = 1 + normal(rng, shape, 0.3)
        elif name.endswith("bias"):
            values = normal(rng, shape, 0.3)
        elif "embed_tokens" in name and not model.config.tie_word_embeddings:
            values = normal(rng, shape, 1)
        else:
            gain = 2 if "embed_tokens" in name or "lm_head" in name else 1
            values = normal(rng, shape, gain / shape[1] ** 0.5)
        parameter.copy_(values)
    for layer in model.model.layers:
        attention = layer.self_attn
        getattr(attention, "k_norm", attention.k_proj).weight.mul_(KEY_GAIN)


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
