"""Finds code in a transformers model that is not transformers' or PyTorch's own.

A patch may be older than any model, so it is known by where its code was written.
"""

import functools
import inspect
import re
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from mpkc._errors import BadInput

_TRUSTED = {"transformers", "torch", "kernels", *sys.stdlib_module_names} - {"unittest"}
_FAMILIES = "transformers.models."
_ENTRY_POINTS = ("forward", "__call__", "_call_impl", "__init__", "prepare_inputs_for_generation")
# What these do beyond the entry points has no part in a result.
_FRAMEWORK = {"Module", "PreTrainedModel", "GenerationMixin", "object"}
_TORCH = {"torch", "torch.nn", "torch.nn.functional"}
# Where the arithmetic that families share is written.
_SHARED = {
    f"transformers.{name}"
    for name in (
        "activations",
        "integrations.moe",
        "integrations.sdpa_attention",
        "masking_utils",
        "modeling_rope_utils",
        "pytorch_utils",
    )
}
_CACHE_METHODS = ("update", "lazy_initialization", "get_mask_sizes", "get_seq_length")
_TENSOR_OVERRIDES = {"__torch_function__", "__torch_dispatch__"}
_TRAINING_NOISE = ("p", "attention_dropout", "jitter_noise")


def refuse(what: str) -> NoReturn:
    raise BadInput(f"{what}; the megakernel computes only what the model's config describes")


def _wrappers(value: Any) -> Iterator[Any]:
    """The value, and in turn what it wraps."""
    while value is not None:
        yield value
        if isinstance(value, functools.partial):
            value = value.func
        elif isinstance(value, types.MethodType | staticmethod | classmethod):
            value = value.__func__
        else:
            value = getattr(value, "__dict__", {}).get("__wrapped__")


def _home(value: Any) -> str:
    """The module in which it was written. `functools.wraps` would fake a function's __module__."""
    if isinstance(value, types.FunctionType):
        return str(value.__globals__.get("__name__"))
    return (value if isinstance(value, type) else type(value)).__module__


def _names_in(code: types.CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


@functools.cache
def _has_alias(module: str, alias: str, original: str) -> bool:
    """Whether the module's own source gives `original` that name."""
    try:
        source = inspect.getsource(sys.modules[module])
    except OSError:
        return True
    alias, original = re.escape(alias), re.escape(original)
    assignment = rf"^ *{alias}(: .*)? = (.*\(\n)?.*\b{original}\b"
    return bool(re.search(rf"\b{original} as {alias}\b|{assignment}", source, re.MULTILINE))


def _require_named(place: str, value: Any, module: str) -> None:
    """One of PyTorch's functions in the place of another is known only by its name."""
    *_, inner = _wrappers(value)
    # A decorator's result need not take the name of what it decorates.
    if _home(inner).startswith(("transformers.", "kernels.")) and "<locals>" in getattr(
        inner, "__qualname__", ""
    ):
        return
    name = place.rpartition(".")[2]
    found = getattr(inner, "__name__", name)
    if found.strip("_") != name.strip("_") and not _has_alias(module, name, found):
        refuse(f"{place} is patched with {found}")


class _Search:
    def __init__(self, model: Any) -> None:
        self._family = type(model).__module__.rpartition(".")[0] + "."
        self._followed: set[object] = set()
        self._methods: dict[type, set[str]] = {}

    def require_own(self, place: str, value: Any) -> None:
        for each in _wrappers(value):
            home = _home(each)
            is_of_other_family = home.startswith(_FAMILIES) and not home.startswith(self._family)
            if home.partition(".")[0] not in _TRUSTED or is_of_other_family:
                refuse(f"{place} is patched with code from {home}")

    def methods_of(self, kind: type) -> set[str]:
        """The names of those that a call of such a layer can reach, once they are checked."""
        if kind in self._methods:
            return self._methods[kind]
        reached = self._methods[kind] = set()
        pending = list(_ENTRY_POINTS)
        while pending:
            name = pending.pop()
            owners = [each for each in kind.__mro__ if name in vars(each)]
            if name not in _ENTRY_POINTS:
                owners = [each for each in owners if _home(each) == _home(kind)]
            if name in reached or not owners:
                continue
            reached.add(name)
            for owner in owners:
                pending += self._check_method(owner, name)
        return reached

    def check_chosen(self, place: str, value: Any) -> None:
        self.require_own(place, value)
        self._follow_within(value, None)

    def check_caches(self) -> None:
        """`generate` hands one to each layer, so no layer's code names its methods' class."""
        from transformers import cache_utils

        for kind in (cache_utils.DynamicCache, cache_utils.DynamicSlidingWindowLayer):
            for owner in kind.__mro__:
                for name in vars(owner).keys() & _CACHE_METHODS:
                    self._check_method(owner, name)

    def _check_method(self, owner: type, name: str) -> set[str]:
        """Returns the names that it uses."""
        place = f"{owner.__name__}.{name}"
        self.require_own(place, vars(owner)[name])
        *_, function = _wrappers(vars(owner)[name])
        if owner.__name__ in _FRAMEWORK:
            return set()
        _require_named(place, function, _home(owner))
        if not isinstance(function, types.FunctionType):
            return set()
        written_in, _, _ = function.__code__.co_qualname.rpartition(".")
        if written_in.isidentifier() and written_in not in (x.__name__ for x in owner.__mro__):
            refuse(f"{place} is patched with {function.__code__.co_qualname}")
        # To skip the random initialisation of PyTorch's layers is a common and harmless patch.
        if name == "__init__" and not _home(owner).startswith(_FAMILIES):
            return set()
        return self._follow(function)

    def _follow(self, function: types.FunctionType) -> set[str]:
        """Checks the globals that it uses, and goes on into those of its own or a shared file."""
        names = _names_in(function.__code__)
        if function not in self._followed:
            self._followed.add(function)
            self._check_members(_home(function), function.__globals__, names, _home(function))
        return names

    def _check_members(
        self, module: str, members: Mapping[str, Any], names: set[str], file: str
    ) -> None:
        for name in names & members.keys():
            value, place = members[name], f"{module}.{name}"
            if isinstance(value, types.ModuleType):
                is_inner = module == file or value.__name__ == place
                if is_inner and value.__name__ in _TORCH:
                    self._check_members(value.__name__, vars(value), names, file)
            elif callable(value):
                self.require_own(place, value)
                _require_named(place, value, module)
                self._follow_within(value, file)

    def _follow_within(self, value: Any, file: str | None) -> None:
        # The package `kernels` turns a function into a layer, which holds it in a closure.
        closure = getattr(getattr(type(value), "forward", None), "__closure__", None) or ()
        for each in (*_wrappers(value), *(cell.cell_contents for cell in closure)):
            if isinstance(each, types.FunctionType) and _home(each) in (file, *_SHARED):
                self._follow(each)


def _is_own_method(layer: Any, name: str, value: Any) -> bool:
    """It may be compiled, or wrapped by `device_map` so that its arguments move to its device."""
    hook = vars(layer).get("_hf_hook")
    if name == "forward" and _home(getattr(value, "func", None)) == "accelerate.hooks":
        hooks = getattr(hook, "hooks", [hook])
        return all(type(each).__name__ == "AlignDevicesHook" for each in hooks) and _is_own_method(
            layer, name, vars(layer).get("_old_forward")
        )
    for each in _wrappers(value):
        if isinstance(each, types.MethodType):
            return each.__self__ is layer and each.__func__ is getattr(type(layer), name)
        if not _home(each).startswith("torch."):
            break
    return False


def _require_no_hooks(place: str, *tables: Mapping[int, Any]) -> None:
    for table in tables:
        for hook in table.values():
            # Its own only record hidden states and attention.
            if _home(hook) != "transformers.utils.output_capturing":
                raise BadInput(f"{place} has a forward hook, which the megakernel cannot call")


def _require_plain_state(place: str, own: Mapping[str, Any]) -> None:
    import torch

    for table in (own["_parameters"], own["_buffers"], own["_modules"]):
        for name, value in table.items():
            if own.get(name, value) is not value:
                refuse(f"{place} has an attribute that hides its {name}")
            if isinstance(value, torch.Tensor) and any(
                _TENSOR_OVERRIDES & vars(each).keys()
                for each in type(value).__mro__
                if each not in torch.nn.Parameter.__mro__
            ):
                refuse(f"the {name} of {place} is a {type(value).__name__} with its own operators")
    for name in _TRAINING_NOISE:
        if own["training"] and isinstance(own.get(name), int | float) and own[name] > 0:
            raise BadInput(
                f"{place} is in training mode with {name}={own[name]}, and the megakernel has no "
                "dropout or noise; call model.eval()"
            )


def _chosen_functions(config: Any) -> Iterator[tuple[str, Any]]:
    """Those that the config chooses by name from tables that anyone can add to."""
    from transformers import masking_utils, modeling_rope_utils, modeling_utils
    from transformers.integrations import moe

    attention = config._attn_implementation
    for table, key in (
        (modeling_utils.ALL_ATTENTION_FUNCTIONS, attention),
        (masking_utils.ALL_MASK_ATTENTION_FUNCTIONS, attention),
        (moe.ALL_EXPERTS_FUNCTIONS, config._experts_implementation),
    ):
        if key in table:
            yield f"{type(table).__name__}[{key!r}]", table[key]
    rotary = getattr(config, "rope_parameters", None) or {}
    for each in (rotary, *rotary.values()):
        key = each.get("rope_type") if isinstance(each, dict) else None
        if key in modeling_rope_utils.ROPE_INIT_FUNCTIONS:
            yield f"ROPE_INIT_FUNCTIONS[{key!r}]", modeling_rope_utils.ROPE_INIT_FUNCTIONS[key]


def require_unpatched(model: Any, layers: Mapping[str, Any]) -> None:
    """Raises BadInput for a hook, or a patch of a layer, its class or a function that it calls."""
    import torch

    if not _home(type(model)).startswith(_FAMILIES):
        refuse(f"{type(model).__name__} is not one of transformers' own classes")
    module = torch.nn.modules.module
    _require_no_hooks(
        "every PyTorch module", module._global_forward_pre_hooks, module._global_forward_hooks
    )
    search = _Search(model)
    for place, function in _chosen_functions(model.config):
        search.check_chosen(place, function)
    search.check_caches()
    for name, layer in layers.items():
        place, own = name or "the model", vars(layer)
        _require_no_hooks(place, own["_forward_pre_hooks"], own["_forward_hooks"])
        _require_plain_state(place, own)
        for method in search.methods_of(type(layer)) & own.keys():
            if hasattr(getattr(type(layer), method), "__get__") and not _is_own_method(
                layer, method, own[method]
            ):
                refuse(f"{place} has a patched {method}")
