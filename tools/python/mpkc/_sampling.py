import numbers
import struct
from dataclasses import dataclass

from mpkc import _arguments
from mpkc._errors import BadInput

# The kernel takes float32, in which a smaller top_p could become zero and so keep all tokens.
_LEAST, _MOST = 2.0**-126, 2.0**127


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Temperature (0 is greedy), then top-k (0 keeps all), then top-p.

    Without a temperature it is greedy, and `top_k` and `top_p` are refused. A token's random
    numbers depend on the seed and its position alone. Without a seed, `Chat` draws one for each
    reply, and the engine and the step level use 0.
    """

    temperature: float | None = None
    top_k: int = 0
    top_p: float = 1.0
    seed: int | None = None

    def __post_init__(self) -> None:
        temperature = 0 if self.temperature is None else self.temperature
        for name, value in (("temperature", temperature), ("top_p", self.top_p)):
            if not isinstance(value, numbers.Real):
                raise _arguments.wrong_type(name, value, "a number")
        if not 0 <= temperature <= _MOST:
            raise BadInput(f"temperature is {temperature}; expected a finite number from 0")
        if not _LEAST <= self.top_p <= 1:
            raise BadInput(f"top_p is {self.top_p}; expected more than 0 and at most 1")
        _arguments.integer("top_k", self.top_k, 0)
        if self.seed is not None:
            _arguments.integer("seed", self.seed, 0, bits=64)
        if self.temperature is None and (self.top_k != 0 or self.top_p != 1):
            raise BadInput(
                f"{'top_k' if self.top_k else 'top_p'} has no effect without a temperature; add "
                "one, such as 1 to sample or 0 to stay greedy"
            )

    def pack(self) -> tuple[int, ...]:
        """The three int64 of one row of a step's `sampling` tensor."""
        record = struct.pack("=ffqQ", self.temperature or 0, self.top_p, self.top_k, self.seed or 0)
        return struct.unpack("=3q", record)
