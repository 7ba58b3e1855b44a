"""Compiling, and its result."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from mpkc import _arguments, _device, _hub, _native
from mpkc._arguments import PathLike
from mpkc._device import Device
from mpkc._errors import BadInput

_FORMS = {"decoder": 1, "network": 2}
_OPTIONS = {option.name: option for option in _native.all_options()}
# Keywords that say how to take the model or where to cache it, and so are not compile options.
_OTHER_KEYWORDS = {"weight_dtype", "form", "shapes", "constants", "cache_dir", "cache_bytes"}


class TensorSpec(NamedTuple):
    """`dtype` is named as in PyTorch and NumPy. An extent of -1 is the caller's to choose."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class CacheGroup(NamedTuple):
    """Layers that share a block table. `caches` are indices into `Module.caches`.

    A row reads at most `window` positions of them, its own included, or all if that is None.
    """

    window: int | None
    caches: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    """A compiled model, with no weights, addresses or cache size. `compile` makes one."""

    _handle: _native.Module
    workers: int
    max_rows: int
    prompt_rows: int
    max_context: int
    page_size: int
    vocabulary: int
    weight_bytes: int
    workspace_bytes: int
    cache_bytes_per_position: int
    short_context: int
    tensor_parallel: int
    peer_workspace_bytes: int
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    weights: tuple[TensorSpec, ...]
    caches: tuple[TensorSpec, ...]
    cache_groups: tuple[CacheGroup, ...]

    def save(self, path: PathLike) -> None:
        """Writes an .mpk file, which `compile` reads back."""
        self._handle.save(_arguments.path("path", path))


def require_known(options: Mapping[str, Any]) -> None:
    _arguments.require_known(options, _OPTIONS.keys() | _OTHER_KEYWORDS)


def _text_of(option: _native.Option, value: Any) -> bytes:
    match option.kind:
        case _native.OptionKind.FLAG:
            return b"true" if value else b"false"
        case _native.OptionKind.COUNT:
            return b"%d" % _arguments.count(option.name, value)
        case _native.OptionKind.WORD:
            return str(value).encode("unicode_escape")
        case _native.OptionKind.FILE:
            return os.fsencode(_arguments.path(option.name, value))


def _bind(compilation: _native.Compilation, given: Mapping[str, Any]) -> None:
    for name in given.keys() & {"shapes", "constants"}:
        if not isinstance(given[name], Mapping):
            raise _arguments.wrong_type(name, given[name], "a dictionary by name")
    if "form" in given:
        if given["form"] not in _FORMS:
            raise BadInput(f"form is {given['form']!r}; expected decoder or network")
        compilation.form = _FORMS[given["form"]]
    compilation.shapes = {
        name: _arguments.integer(f"shapes[{name!r}]", extent, 0)
        for name, extent in given.get("shapes", {}).items()
    }
    compilation.constants = [
        _device.borrow_from_host(name, tensor)
        for name, tensor in given.get("constants", {}).items()
    ]


def _prepare(
    model: PathLike | Mapping[str, Any],
    revision: str | None,
    device: Device | str | None,
    options: Mapping[str, Any],
) -> _native.Compilation:
    require_known(options)
    compilation = _native.Compilation()
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    compilation.named = {
        name: _text_of(_OPTIONS[name], value) for name, value in given.items() if name in _OPTIONS
    }
    if "cache_dir" in given:
        compilation.cache_dir = _arguments.path("cache_dir", given["cache_dir"])
    if "weight_dtype" in given:
        compilation.weight_dtype = str(given["weight_dtype"]).removeprefix("torch.")
    if "cache_bytes" in given:
        compilation.cache_bytes = _arguments.integer("cache_bytes", given["cache_bytes"], 0) or -1
    _bind(compilation, given)
    if device is not None:
        compilation.device = _device.choose(device)._handle

    if not isinstance(model, Mapping):
        compilation.path = _hub.find_shapes("model", model, revision)
    elif revision is not None:
        raise BadInput("revision is for hub ids, and the model is a dictionary")
    else:
        compilation.source = json.dumps(dict(model)).encode()
    return compilation


def _cache_groups(handle: _native.Module, count: int) -> tuple[CacheGroup, ...]:
    members: dict[tuple[int, int], list[int]] = {}
    for index in range(count):
        members.setdefault(handle.cache_info(index), []).append(index)
    return tuple(
        CacheGroup(window or None, tuple(caches)) for (_, window), caches in sorted(members.items())
    )


def compile(
    model: PathLike | Mapping[str, Any],
    *,
    revision: str | None = None,
    device: Device | str | None = None,
    **options: Any,
) -> Module:
    """Compiles for `target`, else for `device`, else for the GPU present, else for an H100.

    `model` is a hub id, a checkpoint folder, a config.json, an ONNX file, a JSON graph or an .mpk
    file, or a config or graph as a dictionary. Weights are neither copied nor downloaded.
    `options` are the flags of `mpkc compile`, with underscores. None means the default.
    """
    handle = _native.Module(_prepare(model, revision, device, options))
    specs = {
        role.name.lower(): tuple(
            TensorSpec(name, dtype, tuple(shape)) for name, dtype, shape in handle.tensors(role)
        )
        for role in _native.Role
    }
    fields: dict[str, Any] = handle.info() | specs
    return Module(handle, **fields, cache_groups=_cache_groups(handle, len(specs["caches"])))


def check(
    model: PathLike | Mapping[str, Any],
    *,
    revision: str | None = None,
    device: Device | str | None = None,
    **options: Any,
) -> None:
    """Raises BadInput, with the reason, if `compile` would not support this.

    It is quick, and does not compile the source of custom functions.
    """
    _prepare(model, revision, device, options).check()
