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

    A token's random numbers depend on the seed and its position alone.
    """

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("temperature", "top_p"):
            if not isinstance(getattr(self, name), numbers.Real):
                raise _arguments.wrong_type(name, getattr(self, name), "a number")
        if not 0 <= self.temperature <= _MOST:
            raise BadInput(f"temperature is {self.temperature}; expected a finite number from 0")
        if not _LEAST <= self.top_p <= 1:
            raise BadInput(f"top_p is {self.top_p}; expected more than 0 and at most 1")
        _arguments.integer("top_k", self.top_k, 0)
        _arguments.integer("seed", self.seed, 0, bits=64)

    def pack(self) -> tuple[int, ...]:
        """The three int64 of one row of a step's `sampling` tensor."""
        record = struct.pack("=ffqQ", self.temperature, self.top_p, self.top_k, self.seed)
        return struct.unpack("=3q", record)
