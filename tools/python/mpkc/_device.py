"""Devices, with their tensors and streams. PyTorch is used only if the caller has imported it."""

import re
import sys
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Any, Protocol

from mpkc import _arguments, _native
from mpkc._arguments import PathLike
from mpkc._errors import BadInput, Error

# DLPack's device types, and its number for the legacy default stream.
_CPU, _CUDA, _PINNED = 1, 2, 3
_DEFAULT_STREAM = 1


class Tensor(Protocol):
    """A tensor of PyTorch, NumPy, CuPy or any other library with DLPack."""

    def __dlpack_device__(self) -> tuple[Any, int]: ...


def _torch_with_cuda() -> ModuleType | None:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def _place(kind: int, index: int) -> str:
    """The name of the device that can read such memory."""
    if kind in (_CPU, _PINNED):
        return "virtual"
    return f"cuda:{index}" if kind == _CUDA else f"DLPack's device type {int(kind)}"


def _place_of(name: str, tensor: Tensor) -> str:
    if not hasattr(tensor, "__dlpack_device__"):
        raise _arguments.wrong_type(name, tensor, "a tensor with DLPack, such as PyTorch's")
    try:
        return _place(*tensor.__dlpack_device__())
    except (BufferError, RuntimeError, ValueError) as error:
        raise BadInput(f"{name} cannot be shared through DLPack: {error}") from error


class Device:
    """A GPU, or the virtual GPU, which runs kernels on the CPU and takes CPU tensors.

    `name` is "cuda:N", "cuda" (PyTorch's current GPU, else the first), "virtual", "virtual:N" for
    further virtual GPUs, or "auto", which warns if it falls back from "cuda" to "virtual". `target`
    says what the virtual GPU is, and with `sanitize` it checks every access for races.
    """

    def __init__(
        self, name: str = "auto", *, target: PathLike | None = None, sanitize: bool = False
    ) -> None:
        if not isinstance(name, str):
            raise _arguments.wrong_type("the device", name, 'a name such as "cuda:0"')
        if not re.fullmatch(r"auto|(virtual|cuda)(:(0|[1-9][0-9]*))?", name):
            raise BadInput(f"the device is {name!r}; expected auto, cuda, cuda:N or virtual")
        if name == "auto" and not sanitize:
            try:
                self._open("cuda", None, False)
                return
            except Error as error:
                message = f"no GPU, so the virtual GPU runs the kernel on the CPU, slowly ({error})"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._open("virtual" if name == "auto" else name, target, bool(sanitize))

    def _open(self, name: str, target: PathLike | None, sanitize: bool) -> None:
        # Tensors are checked against the ordinal, so it is chosen here.
        if name == "cuda":
            torch = _torch_with_cuda()
            name = f"cuda:{torch.cuda.current_device() if torch else 0}"
        file = None if target is None else _arguments.path("target", target)
        self._handle = _native.Device(name, file, sanitize)
        self._name = name
        self._ordinal = int(name.removeprefix("cuda:")) if name.startswith("cuda") else None
        self._virtual = (target, sanitize)

    def _later(self, count: int) -> "Device":
        """The one of its kind whose number is so much greater."""
        kind, _, number = self._name.partition(":")
        target, sanitize = self._virtual
        return Device(f"{kind}:{int(number or 0) + count}", target=target, sanitize=sanitize)

    @property
    def name(self) -> str:
        """Either "virtual", "virtual:N" or "cuda:N"."""
        return self._name

    def __repr__(self) -> str:
        return f"mpkc.Device({self._name!r})"


def choose(
    device: Device | str | None,
    tensors: Iterable[tuple[str, Tensor]] = (),
    target: PathLike | None = None,
) -> Device:
    """By default, where the first tensor is. `target` is for a virtual GPU that is opened here."""
    if isinstance(device, Device):
        return device
    if device is None:
        device = next((_place_of(name, tensor) for name, tensor in tensors), "auto")
    is_virtual = isinstance(device, str) and device.startswith(("auto", "virtual"))
    return Device(device, target=target if is_virtual else None)


def resolve_stream(device: Device, stream: int | None) -> int:
    if stream is None:
        torch = _torch_with_cuda()
        if device._ordinal is None or not torch:
            return 0
        return int(torch.cuda.current_stream(device._ordinal).cuda_stream)
    handle = _arguments.integer("stream", stream, 0, bits=64)
    if handle and device._ordinal is None:
        raise BadInput("the virtual GPU has no streams; leave `stream` out")
    return handle


def wait_for_torch(device: Device) -> None:
    """An engine has a stream of its own, which would overtake what the caller has queued."""
    if device._ordinal is not None and (torch := _torch_with_cuda()):
        torch.cuda.current_stream(device._ordinal).synchronize()


def _export(tensor: Any, stream: int | None) -> object:
    torch = sys.modules.get("torch")
    if torch and isinstance(tensor, torch.Tensor):
        # The capsule keeps a tensor alive, and `to` gives a parameter other storage, so it must be
        # a tensor of our own. Unlike __dlpack__, this touches no stream, so graphs can be captured.
        return torch.utils.dlpack.to_dlpack(tensor.detach())
    try:
        return tensor.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:
        # A library from before DLPack 1.0.
        return tensor.__dlpack__(stream=stream)


def borrow(
    device: Device, name: str, tensor: Tensor, stream: int, *, is_written: bool
) -> _native.Tensor:
    place = _place_of(name, tensor)
    if place != ("virtual" if device._ordinal is None else device.name):
        found = "the CPU" if place == "virtual" else place
        expected = "the CPU, for the virtual GPU" if device._ordinal is None else device.name
        raise BadInput(f"{name} is on {found}; expected it on {expected}")
    on = None if device._ordinal is None else stream or _DEFAULT_STREAM
    return _share(name, tensor, on, is_written=is_written)


def borrow_from_host(name: str, tensor: Tensor) -> _native.Tensor:
    if (place := _place_of(name, tensor)) != "virtual":
        raise BadInput(f"{name} is on {place}; expected it on the CPU")
    return _share(name, tensor, None, is_written=False)


def _share(name: str, tensor: Tensor, stream: int | None, *, is_written: bool) -> _native.Tensor:
    try:
        capsule = _export(tensor, stream)
    except (BufferError, RuntimeError) as error:
        raise BadInput(f"{name} cannot be shared through DLPack: {error}") from error
    return _native.Tensor(name, capsule, is_written)
