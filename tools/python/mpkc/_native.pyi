import enum
from collections.abc import Sequence
from pathlib import Path

VERSION: str

class Device:
    def __init__(self, name: str, target: Path | None, sanitize: bool) -> None: ...

class OptionKind(enum.Enum):
    FLAG = 0
    COUNT = 1
    WORD = 2
    FILE = 3

class Option:
    name: str
    kind: OptionKind
    placeholder: str
    help: str

def all_options() -> list[Option]: ...

class Compilation:
    path: Path | None
    source: bytes
    named: dict[str, bytes]
    device: Device
    weight_dtype: str | None
    cache_dir: Path | None
    cache_bytes: int
    form: int
    shapes: dict[str, int]
    constants: list[Tensor]
    def __init__(self) -> None: ...
    def check(self) -> None: ...

class Role(enum.Enum):
    INPUTS = 0
    OUTPUTS = 1
    WEIGHTS = 2
    CACHES = 3

class Module:
    def __init__(self, compilation: Compilation) -> None: ...
    def save(self, path: Path) -> None: ...
    def info(self) -> dict[str, int]: ...
    def find_weight(self, name: str) -> str | None: ...
    def cache_info(self, index: int) -> tuple[int, int]: ...
    def tensors(self, role: Role) -> list[tuple[str, str, list[int]]]: ...

class Tensor:
    def __init__(self, name: str, source: object, is_written: bool) -> None: ...

class Model:
    def __init__(
        self,
        device: Device,
        module: Module,
        weights: Sequence[Tensor],
        weights_path: Path | None,
        caches: Sequence[Tensor],
        cache_positions: int,
        rank: int,
        timeout_ms: int,
        other_weights: Sequence[Tensor],
        unreadable_weights: Sequence[str],
    ) -> None: ...
    def connect(self, workspaces: Sequence[int]) -> None: ...
    @staticmethod
    def join(ranks: Sequence[Model]) -> None: ...
    def run(self, tensors: Sequence[Tensor], stream: int) -> None: ...
    def step(self, tensors: Sequence[Tensor], is_prompt: bool, stream: int) -> None: ...
    def check_step(self, tensors: Sequence[Tensor], is_prompt: bool) -> None: ...
    def status(self, stream: int) -> None: ...

class Event(enum.Enum):
    TOKEN = 0
    STOPPED = 1
    LENGTH_REACHED = 2
    CANCELLED = 3
    LOGITS_NOT_FINITE = 4

class Request:
    def take(self) -> tuple[Event, int] | None: ...
    def cancel(self) -> None: ...

class Engine:
    def __init__(self, model: Model, max_batch: int, prefill_chunk: int, slice_ms: int) -> None: ...
    def submit(
        self,
        prompt: Sequence[int],
        max_tokens: int,
        stop_tokens: Sequence[int],
        temperature: float,
        top_p: float,
        top_k: int,
        seed: int,
        logits: Tensor | None,
    ) -> Request: ...
    def info(self) -> dict[str, int]: ...
    def close(self) -> None: ...
