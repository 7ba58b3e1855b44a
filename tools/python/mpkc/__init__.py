"""Compiles a model into one persistent CUDA kernel, and runs it. docs/python.md is the guide."""

from mpkc import _native
from mpkc._chat import Chat
from mpkc._device import Device
from mpkc._engine import Engine, EngineInfo, Request
from mpkc._errors import BadInput, Error, Failure
from mpkc._model import Model
from mpkc._module import CacheGroup, Module, TensorSpec, check, compile
from mpkc._sampling import Sampling
from mpkc._transformers import accelerate

__version__: str = _native.VERSION

__all__ = [
    "BadInput",
    "CacheGroup",
    "Chat",
    "Device",
    "Engine",
    "EngineInfo",
    "Error",
    "Failure",
    "Model",
    "Module",
    "Request",
    "Sampling",
    "TensorSpec",
    "accelerate",
    "check",
    "compile",
]
