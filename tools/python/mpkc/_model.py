"""The graph level and the step level."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from mpkc import _arguments, _device, _hub, _native
from mpkc._arguments import PathLike
from mpkc._device import Device, Tensor
from mpkc._errors import BadInput
from mpkc._module import Module


class StepTensors(TypedDict, total=False):
    """mpk_step. None is the same as leaving a tensor out."""

    token_ids: Tensor | None
    embeddings: Tensor | None
    query_starts: Tensor | None
    sequence_lengths: Tensor | None
    positions: Tensor | None
    block_table: Tensor | None
    block_tables: Sequence[Tensor] | None
    block_table_starts: Tensor | None
    slot_mapping: Tensor | None
    output_rows: Tensor | None
    sampling: Tensor | None
    logits: Tensor | None
    tokens: Tensor | None
    hidden_states: Tensor | None
    named_outputs: Mapping[str, Tensor] | None


_STEP_RESULTS = ("logits", "tokens", "hidden_states")


def _split_by_use(
    module: Module, weights: Mapping[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Those that are lent, by the module's names, and the others, which are not kept alive."""
    used: dict[str, Tensor] = {}
    others: dict[str, Tensor] = {}
    for name, tensor in weights.items():
        own = module._handle.find_weight(name)
        if own is not None and (own == name or own not in weights):
            used[own] = tensor
        else:
            others[name] = tensor
    return used, others


class Model:
    """A module bound to weights and a KV cache on a device.

    `weights` maps names to tensors, which are borrowed, or is a hub id, a checkpoint folder, a
    safetensors file or an ONNX file, from which they are copied. `caches` are borrowed too, in the
    order and logical shapes of `module.caches`. Without them the model owns a cache of
    `cache_positions`. The device is by default that of the borrowed tensors, else "auto".

    Weights of another model, such as one with more layers, raise BadInput.

    Borrowed tensors are kept alive, and an in-place update takes effect at the next launch.

    With `tensor_parallel`, it is one `rank`, and its tensors are that rank's shares. A launch fails
    once it has waited `timeout_ms`, by default 10,000.
    """

    def __init__(
        self,
        module: Module,
        weights: Mapping[str, Tensor] | PathLike,
        *,
        revision: str | None = None,
        caches: Iterable[Tensor] | None = None,
        cache_positions: int | None = None,
        device: Device | str | None = None,
        rank: int = 0,
        timeout_ms: int | None = None,
    ) -> None:
        if not isinstance(module, Module):
            raise _arguments.wrong_type("module", module, "what mpkc.compile returns")
        positions = _arguments.count("cache_positions", cache_positions)
        lent_caches = {}
        if caches is not None:
            lent_caches = {f"caches[{index}]": cache for index, cache in enumerate(caches)}
            if len(lent_caches) != len(module.caches):
                raise BadInput(
                    f"caches has {len(lent_caches)} tensors; expected {len(module.caches)}: keys, "
                    "then values, for each layer in turn"
                )
            if positions:
                raise BadInput("cache_positions is for a model without `caches`; give only one")
        lent_weights: dict[str, Tensor] = {}
        others: dict[str, Tensor] = {}
        if isinstance(weights, str | os.PathLike):
            path = _hub.find_checkpoint("weights", weights, revision)
        elif not isinstance(weights, Mapping):
            raise _arguments.wrong_type("weights", weights, "tensors by name, a path or a hub id")
        elif revision is not None:
            raise BadInput("revision is for hub ids, and the weights are tensors")
        else:
            (lent_weights, others), path = _split_by_use(module, weights), None

        self._module = module
        self._device = _device.choose(device, (lent_weights | lent_caches).items())
        stream = _device.resolve_stream(self._device, None)
        # The library judges whether the others are another model's, which can take their values.
        readable = {}
        for name, tensor in others.items():
            with contextlib.suppress(BadInput, TypeError):
                readable[name] = _device.borrow(
                    self._device, name, tensor, stream, is_written=False
                )
        if readable:
            _device.wait_for_torch(self._device)
        self._handle = _native.Model(
            self._device._handle,
            module._handle,
            self._borrow(lent_weights, stream, is_written=False),
            path,
            self._borrow(lent_caches, stream, is_written=True),
            positions,
            _arguments.integer("rank", rank, 0),
            _arguments.count("timeout_ms", timeout_ms),
            list(readable.values()),
            [name for name in others if name not in readable],
        )
        # Those of all ranks, once they are joined.
        self._devices = [self._device]
        self._in_use: list[_native.Tensor] = []

    @property
    def module(self) -> Module:
        return self._module

    @property
    def device(self) -> Device:
        return self._device

    def connect(self, workspaces: Iterable[int]) -> None:
        """For a process on each GPU: the address of each rank's `module.peer_workspace_bytes`.

        Keep that memory alive. No rank may launch until all have returned from this.
        """
        _device.wait_for_torch(self._device)
        self._handle.connect(
            [
                _arguments.integer(f"workspaces[{rank}]", address, 0, bits=64)
                for rank, address in enumerate(workspaces)
            ]
        )

    @staticmethod
    def join(ranks: Iterable["Model"]) -> None:
        """For one process: all ranks of a module, in order. An Engine on any then drives all."""
        models = list(ranks)
        for model in models:
            if not isinstance(model, Model):
                raise _arguments.wrong_type("a rank", model, "an mpkc.Model")
            _device.wait_for_torch(model.device)
        _native.Model.join([model._handle for model in models])
        for model in models:
            model._devices = [each.device for each in models]

    def run(
        self,
        inputs: Mapping[str, Tensor],
        outputs: Mapping[str, Tensor],
        *,
        stream: int | None = None,
    ) -> None:
        """The graph level: one launch, with the tensors of `module.inputs` and `module.outputs`."""
        for name, tensors in (("inputs", inputs), ("outputs", outputs)):
            if not isinstance(tensors, Mapping):
                raise _arguments.wrong_type(name, tensors, "tensors by name")
        # A result given as an input would escape the check that it may be written.
        read_only = {spec.name for spec in self._module.inputs}
        for spec in self._module.outputs:
            if spec.name in inputs and spec.name not in read_only:
                raise BadInput(f"{spec.name} is an output, and was given among the inputs")
        on = _device.resolve_stream(self._device, stream)
        read = self._borrow(inputs, on, is_written=False)
        self._handle.run(self._kept(read + self._borrow(outputs, on, is_written=True)), on)

    def step(
        self, *, is_prompt: bool = False, stream: int | None = None, **tensors: Unpack[StepTensors]
    ) -> None:
        """The step level: one launch, which a CUDA graph can capture.

        With `is_prompt` all rows are of prompts, and there may be `module.prompt_rows` of them.
        The data is checked on the device, so a fault in it is raised by `synchronize`.
        """
        on = _device.resolve_stream(self._device, stream)
        self._handle.step(self._kept(self._borrow_step(tensors, on)), bool(is_prompt), on)

    def check_step(self, *, is_prompt: bool = False, **tensors: Unpack[StepTensors]) -> None:
        """Raises BadInput, with the reason, if `step` would not take these types and shapes."""
        on = _device.resolve_stream(self._device, None)
        self._handle.check_step(self._borrow_step(tensors, on), bool(is_prompt))

    def synchronize(self, *, stream: int | None = None) -> None:
        """Waits for the stream, and raises the first fault of any launch since the last call."""
        on = _device.resolve_stream(self._device, stream)
        try:
            self._handle.status(on)
        finally:
            self._in_use.clear()

    def _kept(self, tensors: list[_native.Tensor]) -> list[_native.Tensor]:
        """A launch that waits for virtual peers outlasts its call, and no stream guards memory."""
        if self._module.tensor_parallel > 1 and self._device._ordinal is None:
            self._in_use += tensors
        return tensors

    def _borrow(
        self, tensors: Mapping[str, Tensor], stream: int, *, is_written: bool
    ) -> list[_native.Tensor]:
        return [
            _device.borrow(self._device, name, tensor, stream, is_written=is_written)
            for name, tensor in tensors.items()
        ]

    def _borrow_step(self, tensors: Mapping[str, Any], stream: int) -> list[_native.Tensor]:
        _arguments.require_known(tensors, StepTensors.__optional_keys__)
        tensors = dict(tensors)
        if (tables := tensors.pop("block_tables", None)) is not None:
            if not isinstance(tables, Sequence):
                raise _arguments.wrong_type("block_tables", tables, "a list of tensors")
            tensors |= {f"block_tables[{group}]": table for group, table in enumerate(tables)}
        named = tensors.pop("named_outputs", None)
        if not isinstance(named, Mapping | None):
            raise _arguments.wrong_type("named_outputs", named, "tensors by name")
        outputs = {f"named_outputs.{name}": tensor for name, tensor in (named or {}).items()}
        return self._borrow(outputs, stream, is_written=True) + [
            _device.borrow(self._device, name, tensor, stream, is_written=name in _STEP_RESULTS)
            for name, tensor in tensors.items()
            if tensor is not None
        ]
