"""The engine level: requests in, tokens out."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self, TypeAlias

from mpkc import _arguments, _device, _native
from mpkc._device import Tensor
from mpkc._errors import Failure
from mpkc._model import Model
from mpkc._sampling import Sampling

FinishReason: TypeAlias = Literal["stop", "length", "cancelled"]

_REASONS: dict[_native.Event, FinishReason] = {
    _native.Event.STOPPED: "stop",
    _native.Event.LENGTH_REACHED: "length",
    _native.Event.CANCELLED: "cancelled",
}


class Request:
    """An iterator over a request's tokens, the stop token included. Dropping it cancels it."""

    def __init__(self, handle: _native.Request) -> None:
        self._handle = handle
        self._finish_reason: FinishReason | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> int:
        # Each wait is short, so that signal handlers run in between.
        while (event := self._handle.take()) is None:
            pass
        kind, token = event
        if kind is _native.Event.TOKEN:
            return token
        if kind is _native.Event.LOGITS_NOT_FINITE:
            raise Failure(
                "the logits are not finite; either a weight is not, or in a float16 model a query, "
                "key, value or activation overflowed, which precise=True avoids"
            )
        self._finish_reason = _REASONS[kind]
        raise StopIteration

    @property
    def finish_reason(self) -> FinishReason | None:
        """None until the iteration has ended."""
        return self._finish_reason

    def cancel(self) -> None:
        """Tokens that are on their way still come. Any thread may call this, at any time."""
        self._handle.cancel()


class EngineInfo(NamedTuple):
    open_requests: int
    pages: int
    free_pages: int
    launches: int


class Engine:
    """Batches and samples requests inside the kernel, and grants them pages as they grow.

    It has the model and its whole cache to itself until it is closed. Up to `max_batch` requests
    run at once, by default the module's `max_rows`. A step of prompts takes up to `prefill_chunk`
    rows, by default as many as the module was compiled for. The kernel leaves the GPU to other work
    every `slice_ms`, by default 100, and goes on when a request is next read. Any number of threads
    may submit and iterate.
    """

    def __init__(
        self,
        model: Model,
        *,
        max_batch: int | None = None,
        prefill_chunk: int | None = None,
        slice_ms: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise _arguments.wrong_type("model", model, "an mpkc.Model")
        self._device = model._devices[0]
        for device in model._devices:
            _device.wait_for_torch(device)
        self._handle = _native.Engine(
            model._handle,
            _arguments.count("max_batch", max_batch),
            _arguments.count("prefill_chunk", prefill_chunk),
            _arguments.count("slice_ms", slice_ms),
        )

    def submit(
        self,
        prompt: Iterable[int] | Tensor,
        max_tokens: int,
        *,
        stop_tokens: Iterable[int] = (),
        sampling: Sampling | None = None,
        logits: Tensor | None = None,
    ) -> Request:
        """Queues a request, greedy by default. One that can never fit is refused.

        Row i of `logits`, float32 [max_tokens, vocabulary], gets those that chose token i.
        """
        if sampling is None:
            sampling = Sampling()
        elif not isinstance(sampling, Sampling):
            raise _arguments.wrong_type("sampling", sampling, "an mpkc.Sampling")
        lent = None
        if logits is not None:
            lent = _device.borrow(self._device, "logits", logits, 0, is_written=True)
            _device.wait_for_torch(self._device)
        handle = self._handle.submit(
            _arguments.token_ids("prompt", prompt),
            _arguments.integer("max_tokens", max_tokens, 1),
            _arguments.token_ids("stop_tokens", stop_tokens),
            sampling.temperature or 0,
            sampling.top_p,
            sampling.top_k,
            sampling.seed or 0,
            lent,
        )
        return Request(handle)

    def info(self) -> EngineInfo:
        return EngineInfo(**self._handle.info())

    def close(self) -> None:
        """Cancels what is left, waits for the kernel to leave, and gives the model back.

        The tokens that have been made can still be read from their requests.
        """
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
