"""From a hub id to streamed text."""

import json
import secrets
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpkc import _arguments, _device, _hub, _module
from mpkc._arguments import PathLike
from mpkc._device import Device
from mpkc._engine import Engine, Request
from mpkc._errors import BadInput
from mpkc._model import Model
from mpkc._sampling import Sampling


def _load_tokenizer(model: PathLike, revision: str | None) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(model, revision=revision, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"{model}: transformers cannot load its tokenizer: {error}") from error
    if not tokenizer.chat_template:
        raise BadInput(f"{model} has no chat template; expected a model that was tuned for chat")
    return tokenizer


def _stop_tokens(folder: Path) -> list[int]:
    for file in (folder / "generation_config.json", folder / "config.json"):
        try:
            tokens = json.loads(file.read_bytes()).get("eos_token_id") if file.exists() else None
            if tokens is not None:
                listed = tokens if isinstance(tokens, list) else [tokens]
                # Some configs write -1 for none.
                return _arguments.token_ids("eos_token_id", [id for id in listed if id != -1])
        except (AttributeError, TypeError, ValueError) as error:
            raise BadInput(f"{file}: expected a JSON object with token ids: {error}") from error
    return []


def _decode_in_pieces(tokenizer: Any, tokens: Iterable[int]) -> Iterator[str]:
    """A character may span tokens, and a token's leading space may depend on there being one before
    it. So each piece is decoded after the one before, and waits while it ends inside a character.
    """

    def decode(ids: list[int]) -> str:
        text: str = tokenizer.decode(
            ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text

    given: list[int] = []
    waiting: list[int] = []
    piece = ""
    for token in tokens:
        waiting.append(token)
        piece = decode(given + waiting)[len(decode(given)) :]
        if piece and not piece.endswith("\N{REPLACEMENT CHARACTER}"):
            yield piece
            given, waiting, piece = waiting, [], ""
    if piece:
        yield piece


class Chat:
    """A chat model from a hub id or a checkpoint folder, with transformers' tokenizer.

    It keeps no conversation, so threads may share it.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        revision: str | None = None,
        device: Device | str | None = None,
        **options: Any,
    ) -> None:
        # Whatever can be refused is refused before the weights are downloaded.
        _module.require_known(options)
        chosen = _device.choose(device, target=options.get("target"))
        shapes = _hub.find_shapes("model", model, revision)
        if Path(model).is_file():
            raise BadInput(f"{model} is a file; expected a checkpoint folder or a hub id")
        _module.check(shapes, device=chosen, **options)
        if not shapes.is_dir():
            revision = shapes.parent.name
        self._tokenizer = _load_tokenizer(model, revision)

        folder = _hub.find_checkpoint("model", model, revision)
        module = _module.compile(folder, device=chosen, **options)
        self._stop_tokens = [token for token in _stop_tokens(folder) if token < module.vocabulary]
        ranks = [
            Model(module, folder, device=chosen._later(rank) if rank else chosen, rank=rank)
            for rank in range(module.tensor_parallel)
        ]
        Model.join(ranks)
        self._engine = Engine(ranks[0], max_batch=options.get("max_batch"))
        self._context = min(module.max_context, self._engine.info().pages * module.page_size)

    def stream(
        self,
        messages: str | Sequence[Mapping[str, Any]],
        *,
        max_tokens: int | None = None,
        sampling: Sampling | None = None,
        template_options: Mapping[str, Any] | None = None,
    ) -> Generator[str, None, None]:
        """The reply to a user's text or to transformers' list of messages, in pieces.

        It is greedy by default, and may fill the context. A `sampling` without a seed gets a new
        one. `template_options` go to the chat template. Closing or dropping the result cancels the
        rest.
        """
        prompt = self._encode(messages, template_options or {})
        if max_tokens is None:
            max_tokens = self._context - len(prompt)
            if max_tokens < 1:
                raise BadInput(
                    f"the conversation has {len(prompt)} tokens, which leaves no room for a reply "
                    f"in a context of {self._context}"
                )
        if isinstance(sampling, Sampling) and sampling.seed is None:
            sampling = replace(sampling, seed=secrets.randbits(64))
        request = self._engine.submit(
            prompt, max_tokens, stop_tokens=self._stop_tokens, sampling=sampling
        )
        return self._reply(request)

    def _encode(
        self, messages: str | Sequence[Mapping[str, Any]], options: Mapping[str, Any]
    ) -> list[int]:
        from jinja2 import TemplateError

        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if not isinstance(messages, Sequence):
            raise _arguments.wrong_type("messages", messages, "a string or a list of messages")
        if not messages or not all(isinstance(one, Mapping) and "role" in one for one in messages):
            raise BadInput('expected messages such as [{"role": "user", "content": "Hello"}]')
        try:
            text = self._tokenizer.apply_chat_template(
                list(messages), tokenize=False, **{"add_generation_prompt": True, **options}
            )
            text.encode()
        except TemplateError as error:
            raise BadInput(f"the chat template refuses these messages: {error}") from error
        except UnicodeEncodeError as error:
            raise BadInput(f"the messages are not valid Unicode: {error.reason}") from error
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False)
        return ids

    def _reply(self, request: Request) -> Generator[str, None, None]:
        try:
            tokens = (token for token in request if token not in self._stop_tokens)
            yield from _decode_in_pieces(self._tokenizer, tokens)
        finally:
            request.cancel()
