"""Compares a transformers model with a new one from its config, from which the kernel is made."""

import copy
import functools
import types
from collections.abc import Mapping
from typing import Any

from mpkc._patches import refuse

# They have no part in the logits of a model that is not being trained.
_INERT = {
    "training",
    "gradient_checkpointing",
    "padding_idx",
    "inplace",
    "p",
    "attention_dropout",
    "max_seq_len_cached",
    "original_max_seq_len",
    # The parameters' shapes tell these.
    "in_features",
    "out_features",
    "num_embeddings",
}
_ABSENT = object()
# Frequencies that were computed on a GPU can differ in their last bits.
_LAST_BITS = 1e-6


def _comparable(value: Any) -> Any:
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    return value.__func__ if isinstance(value, types.MethodType) else value


def _is_rounding_of(found: Any, wanted: Any) -> bool:
    """`model.to(dtype)` casts buffers too, and a cast back does not restore them."""
    import torch

    if not isinstance(found, torch.Tensor) or found.shape != wanted.shape or found.is_meta:
        return False
    found = found.detach().cpu()
    if not wanted.is_floating_point():
        return bool(torch.equal(found, wanted))
    margin = wanted.abs() * _LAST_BITS
    half, brain = torch.float16, torch.bfloat16
    for casts in ((found.dtype,), (half,), (brain,), (half, brain), (brain, half)):
        low, high = (
            functools.reduce(torch.Tensor.to, casts, bound).double()
            for bound in (wanted - margin, wanted + margin)
        )
        if ((low <= found.double()) & (found.double() <= high)).all():
            return True
    return False


class _Layer:
    """What a layer holds when it is new, beside its parameters."""

    def __init__(self, model: Any, layer: Any, framework: set[str]) -> None:
        import torch
        from transformers import PreTrainedModel

        self.kind = type(layer)
        # A whole model's own attributes are about loading, saving and training.
        own = {} if isinstance(layer, PreTrainedModel) else vars(layer)
        self.attributes = {
            name: _comparable(value)
            for name, value in own.items()
            if name not in framework
            and name not in _INERT
            and name != "config"
            and (not name.startswith("_") or callable(value))
        }
        self.absent = [name for name, each in layer._parameters.items() if each is None]
        empty = dict(layer.named_buffers(recurse=False, remove_duplicate=False))
        for name, buffer in empty.items():
            setattr(layer, name, torch.zeros(buffer.shape, dtype=buffer.dtype, device="cpu"))
        if empty:
            # This is how from_pretrained fills them.
            with torch.device("cpu"), torch.no_grad():
                model._init_weights(layer)
        self.buffers = {name: getattr(layer, name) for name in empty}
        self.caches = {}
        if getattr(layer, "rope_type", None) == "longrope":
            from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

            # Each call writes one of the two sets of frequencies there.
            del self.buffers["inv_freq"]
            beyond = layer.config.rope_parameters["original_max_position_embeddings"] + 1
            self.caches["long_inv_freq"], _ = ROPE_INIT_FUNCTIONS["longrope"](
                layer.config, device="cpu", seq_len=beyond
            )

    def require_same(self, name: str, layer: Any) -> None:
        own = vars(layer)
        for key, wanted in self.attributes.items():
            found = _comparable(own.get(key, _ABSENT))
            if found is not wanted and (hasattr(found, "shape") or found != wanted):
                shown = "missing" if found is _ABSENT else repr(found)
                refuse(f"{name}.{key} is {shown}, and a new model from the config has {wanted!r}")
        for key in self.absent:
            if getattr(layer, key, None) is not None:
                refuse(f"{name} has a {key}, which the config does not give it")
        filled = {key: each for key, each in self.caches.items() if own.get(key) is not None}
        for key, wanted in (self.buffers | filled).items():
            if not _is_rounding_of(getattr(layer, key, None), wanted):
                refuse(f"{name}.{key} has other values than in a new model from the config")


class Pristine:
    def __init__(self, model: Any) -> None:
        import torch

        with torch.device("meta"):
            new = type(model)(copy.deepcopy(model.config))
        framework = set(vars(torch.nn.Module()))
        self._layers = {
            name: _Layer(new, layer, framework)
            for name, layer in new.named_modules(remove_duplicate=False)
        }

    def require_same(self, model: Any, layers: Mapping[str, Any]) -> None:
        """Raises BadInput for a layer, an attribute or a buffer that the config does not give."""
        for name, layer in layers.items():
            new = self._layers.get(name)
            if new is None or type(layer) is not new.kind:
                refuse(f"{name} is a {type(layer).__name__}, which the config does not put there")
            if new.kind.__module__.partition(".")[0] not in ("transformers", "torch"):
                refuse(f"{name} is a {new.kind.__name__}, which is not one of transformers' layers")
            config = vars(layer).get("config", model.config)
            if config is not model.config and config.to_dict() != model.config.to_dict():
                refuse(f"{name}.config is not the model's config")
            new.require_same(name, layer)
        if missing := self._layers.keys() - layers.keys():
            refuse(f"{min(missing)} is missing")
