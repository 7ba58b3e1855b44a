"""A sequence's tokens as transformers gives them, also where longrope changes its factors."""

from collections.abc import Sequence
from typing import Any, Self

from mpkc._engine import Engine, Request
from mpkc._sampling import Sampling


class Continuation:
    """One request, or two if the sequence may outgrow `short_context`.

    A request that may do so uses the long factors from its start. transformers uses the short ones
    until the sequence gets there, and then takes it all in again.
    """

    def __init__(
        self,
        engine: Engine,
        prompt: Sequence[int],
        max_tokens: int,
        *,
        short_context: int,
        stop_tokens: Sequence[int],
        sampling: Sampling | None,
        logits: Any = None,
    ) -> None:
        self._engine = engine
        self._sequence = list(prompt)
        self._max_tokens = max_tokens
        self._stop_tokens = stop_tokens
        self._sampling = sampling
        self._logits = logits
        self._taken = 0
        # The last token takes no position.
        short = short_context - len(prompt) + 1
        self._turn = short if 0 < short < max_tokens else None
        self._request = self._submit(self._turn or max_tokens)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> int:
        if self._taken == self._turn and self._sequence[-1] not in self._stop_tokens:
            self._turn = None
            self._request = self._submit(self._max_tokens - self._taken)
        self._sequence.append(next(self._request))
        self._taken += 1
        return self._sequence[-1]

    def cancel(self) -> None:
        self._turn = None
        self._request.cancel()

    def _submit(self, count: int) -> Request:
        rows = None if self._logits is None else self._logits[self._taken : self._taken + count]
        return self._engine.submit(
            self._sequence,
            count,
            stop_tokens=self._stop_tokens,
            sampling=self._sampling,
            logits=rows,
        )
