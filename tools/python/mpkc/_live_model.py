"""Keeps an mpkc.Model bound to the parameters of a transformers model, wherever they go."""

import copy
from collections.abc import Sequence
from typing import Any

from mpkc import _device, _module
from mpkc._device import Device
from mpkc._errors import BadInput
from mpkc._model import Model
from mpkc._module import CompileOptions, Module

# A larger cache means binding again, so it grows by this many positions at least.
_CACHE_GROWTH = 2048


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _is_strided(weight: Any) -> bool:
    row_bytes = weight.stride(0) * weight.element_size() if weight.dim() > 1 else 0
    return bool(weight.stride()[-1:] != (1,) or weight.data_ptr() % 16 or row_bytes % 16)


def _require_no_hooks(model: Any) -> None:
    for name, layer in model.named_modules():
        for hook in (*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()):
            # Its own only record hidden states and attention.
            if getattr(hook, "__module__", None) != "transformers.utils.output_capturing":
                raise BadInput(
                    f"{name or 'the model'} has a forward hook, which the megakernel cannot call"
                )


def _require_own_layers(model: Any) -> None:
    """The kernel is compiled from the config, so it knows nothing of a layer that was replaced."""
    import torch

    with torch.device("meta"):
        pristine = dict(type(model)(copy.deepcopy(model.config)).named_modules())
    for name, layer in model.named_modules():
        if type(layer) is not type(pristine.get(name)):
            raise BadInput(
                f"{name} is a {type(layer).__name__}, which the model's config does not put there; "
                "the megakernel computes only what the config describes"
            )


class LiveModel:
    def __init__(self, device: Device | None, options: CompileOptions) -> None:
        self._device = device
        self._options = options
        self._model: Model | None = None
        self._state: object = None
        self._positions = 0

    def bind(self, model: Any, lengths: Sequence[int]) -> Model:
        """With room for sequences of these lengths, as many at once as a step has rows."""
        _require_no_hooks(model)
        weights = dict(model.named_parameters())
        config = model.config.to_dict() | {
            "architectures": [type(model).__name__],
            "tie_word_embeddings": "lm_head.weight" not in weights,
        }
        places = [
            (name, weight.device, weight.data_ptr(), weight.dtype, weight.shape, weight.stride())
            for name, weight in weights.items()
        ]
        state = (config, places, [type(layer) for layer in model.modules()])
        if self._model is not None and self._state == state:
            module, device = self._model.module, self._model.device
        else:
            self._model, self._positions = None, 0
            device = _device.choose(self._device, weights.items(), self._options.get("target"))
            module = self._compile(config, weights, device)
            _require_own_layers(model)

        if (longest := max(lengths, default=0) + 1) > module.max_context:
            raise BadInput(
                f"a prompt and its new tokens need {longest} positions, and the context is "
                f"{module.max_context}; lower max_new_tokens or shorten the prompt"
            )
        sizes = [_round_up(length, module.page_size) for length in lengths]
        needed = max(sum(sorted(sizes)[-module.max_rows :]), 1)
        if self._model is None or needed > self._positions:
            # The old cache is freed first.
            self._model = None
            self._positions = _round_up(needed, min(_CACHE_GROWTH, module.max_context))
            self._model = Model(module, weights, cache_positions=self._positions, device=device)
            self._state = state
        return self._model

    def _compile(self, config: dict[str, Any], weights: dict[str, Any], device: Device) -> Module:
        layout: CompileOptions = {
            "weight_dtype": next(iter(weights.values())).dtype,
            "strided_weights": any(map(_is_strided, weights.values())),
        }
        module = _module.compile(config, device=device, **(layout | self._options))
        if unused := weights.keys() - {spec.name for spec in module.weights}:
            raise BadInput(
                f"the megakernel would not use the parameter {min(unused)}; merge adapters into "
                "the weights first"
            )
        return module
