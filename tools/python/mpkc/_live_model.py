"""Keeps an mpkc.Model bound to the parameters of a transformers model, wherever they go."""

from collections.abc import Sequence
from typing import Any

from mpkc import _device, _module, _patches
from mpkc._device import Device
from mpkc._errors import BadInput
from mpkc._model import Model
from mpkc._module import Module
from mpkc._pristine import Pristine

# A larger cache means binding again, so it grows by this many positions at least.
_CACHE_GROWTH = 2048


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _is_strided(weight: Any) -> bool:
    row_bytes = weight.stride(-2) * weight.element_size() if weight.dim() > 1 else 0
    return bool(weight.stride()[-1:] != (1,) or weight.data_ptr() % 16 or row_bytes % 16)


def _aligned(like: Any, shape: Sequence[int]) -> Any:
    import torch

    *outer, columns = shape
    # One that is made in inference mode could not be written outside it.
    with torch.inference_mode(False):
        return like.new_empty(*outer, _round_up(columns, 8))[..., :columns]


def _split_by_use(weights: dict[str, Any], heads: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters that the kernel reads in place, and views of the rest, which are copied."""
    in_place: dict[str, Any] = {}
    copied: dict[str, Any] = {}
    for name, weight in weights.items():
        layer, _, kind = name.rpartition(".")
        if layer.endswith(".query_key_value"):
            # GPT-NeoX keeps a head's query, key and value together.
            parts = weight.detach().unflatten(0, (heads, 3, -1)).unbind(1)
            copied |= {f"{layer}.{x}.{kind}": part for x, part in zip("qkv", parts, strict=True)}
        elif layer.endswith(".experts") and weight.dim() == 3 and _is_strided(weight):
            copied[name] = weight.detach()
        else:
            in_place[name] = weight
    return in_place, copied


def _require_all_used(module: Module, names: set[str]) -> None:
    if unused := [name for name in names if module._handle.find_weight(name) is None]:
        raise BadInput(
            f"the megakernel would not use the parameter {min(unused)}; merge adapters into "
            "the weights first"
        )


class LiveModel:
    def __init__(self, device: Device | None, options: dict[str, Any]) -> None:
        for name in ("quantize", "tensor_parallel"):
            if options.get(name) not in (None, 1):
                raise BadInput(
                    f"{name} is not for a live model, whose weights are borrowed as they are; give "
                    "its folder or hub id to mpkc.Chat, or to mpkc.compile and mpkc.Model"
                )
        self._device = device
        self._options = options
        self._model: Model | None = None
        self._state: object = None
        self._pristine: Pristine
        self._positions = 0
        self._copies: dict[str, Any] = {}

    def bind(self, model: Any, lengths: Sequence[int]) -> Model:
        """With room for sequences of these lengths, as many at once as a step has rows."""
        layers = dict(model.named_modules(remove_duplicate=False))
        _patches.require_unpatched(model, layers)
        if getattr(model.config, "quantization_config", None) is not None:
            raise BadInput(
                "the model is quantised, and such weights cannot be borrowed; give its folder or "
                "hub id to mpkc.Chat, or to mpkc.compile and mpkc.Model"
            )
        weights = dict(model.named_parameters())
        in_place, copied = _split_by_use(weights, getattr(model.config, "num_attention_heads", 1))
        config = model.config.to_dict() | {
            "architectures": [type(model).__name__],
            "tie_word_embeddings": "lm_head.weight" not in weights,
        }
        places = [
            (name, weight.device, weight.data_ptr(), weight.dtype, weight.shape, weight.stride())
            for name, weight in weights.items()
        ]
        state = (config, places)
        if self._model is not None and self._state == state:
            module, device = self._model.module, self._model.device
        else:
            self._model, self._positions, self._copies = None, 0, {}
            device = _device.choose(self._device, weights.items(), self._options.get("target"))
            module = self._compile(config, in_place, device)
            _require_all_used(module, in_place.keys() | copied.keys())
            self._pristine = Pristine(model)
            shapes = {spec.name: spec.shape for spec in module.weights}
            self._copies = {name: _aligned(view, shapes[name]) for name, view in copied.items()}
        self._pristine.require_same(model, layers)
        # A parameter may have been updated in place since the last call.
        for name, view in copied.items():
            self._copies[name].view(view.shape).copy_(view)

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
            lent = in_place | self._copies
            self._model = Model(module, lent, cache_positions=self._positions, device=device)
            self._state = state
        return self._model

    def _compile(self, config: dict[str, Any], weights: dict[str, Any], device: Device) -> Module:
        layout: dict[str, Any] = {
            "weight_dtype": next(iter(weights.values())).dtype,
            # GPT-2's Conv1D holds its matrix transposed.
            "strided_weights": config["model_type"] == "gpt2"
            or any(map(_is_strided, weights.values())),
        }
        return _module.compile(config, device=device, **(layout | self._options))
