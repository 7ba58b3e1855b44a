"""A small engine with its own scheduler and paged KV cache, on the step level.

It borrows the weights of a transformers model, mixes chunks of prompts with decoding in one step,
and prints each prompt's greedy continuation as it finishes.

    python step_engine.py HuggingFaceTB/SmolLM2-135M-Instruct "The capital of France is" "1, 2, 3,"
"""

import argparse
import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import mpkc
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


@dataclass(eq=False)
class Sequence:
    prompt: str
    tokens: list[int]
    max_length: int
    cached: int = 0
    is_in_prompt: bool = True
    pages: list[int] = field(default_factory=list)


class Engine:
    def __init__(
        self, module: mpkc.Module, weights: dict[str, torch.Tensor], pages: int, stops: set[int]
    ) -> None:
        self.module, self.stops = module, stops
        self.device = next(iter(weights.values())).device
        caches = []
        for spec in module.caches:
            # Heads come before positions in this cache. mpkc learns that from the strides.
            _, positions, heads, head_size = spec.shape
            shape, dtype = (pages, heads, positions, head_size), getattr(torch, spec.dtype)
            caches.append(torch.empty(shape, dtype=dtype, device=self.device).transpose(1, 2))
        self.model = mpkc.Model(module, weights, caches=caches)
        self.room = min(pages * module.page_size, module.max_context)
        self.free_pages = list(range(pages))
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []

    def add(self, sequence: Sequence) -> None:
        if not 0 < len(sequence.tokens) < sequence.max_length <= self.room:
            raise ValueError(f"a prompt and its reply need a token each, and {self.room} at most")
        self.waiting.append(sequence)

    def run(self) -> Iterator[Sequence]:
        is_prompt = False
        while self.waiting or self.running:
            self.admit()
            # Prompts and decode take turns, so that a long prompt delays others by one step.
            is_prompt = not is_prompt
            if not (batch := self.schedule(is_prompt)):
                continue
            for (sequence, rows), token in zip(batch, self.step(batch, is_prompt), strict=True):
                sequence.cached += rows
                if sequence.cached < len(sequence.tokens):
                    continue
                sequence.tokens.append(token)
                sequence.is_in_prompt = False
                if token in self.stops or len(sequence.tokens) == sequence.max_length:
                    self.running.remove(sequence)
                    self.free_pages += sequence.pages
                    yield sequence

    def admit(self) -> None:
        """A sequence gets all its pages at once, so none is ever evicted."""
        while self.waiting and len(self.running) < self.module.max_rows:
            needed = -(-self.waiting[0].max_length // self.module.page_size)
            if needed > len(self.free_pages):
                return
            sequence = self.waiting.popleft()
            sequence.pages = [self.free_pages.pop() for _ in range(needed)]
            self.running.append(sequence)

    def schedule(self, is_prompt: bool) -> list[tuple[Sequence, int]]:
        """The sequences that are in their prompts, or else the others, each with its rows."""
        batch, spare = [], self.module.prompt_rows if is_prompt else self.module.max_rows
        for sequence in self.running:
            rows = min(len(sequence.tokens) - sequence.cached, spare)
            if rows and sequence.is_in_prompt == is_prompt:
                batch.append((sequence, rows))
                spare -= rows
        return batch

    def step(self, batch: list[tuple[Sequence, int]], is_prompt: bool) -> list[int]:
        """The token that follows each sequence's last row."""

        def tensor(values: object) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.int32, device=self.device)

        width = max(len(each.pages) for each, _ in batch)
        tokens = tensor([0] * len(batch))
        self.model.step(
            token_ids=tensor([id for each, n in batch for id in each.tokens[each.cached :][:n]]),
            query_starts=tensor([0, *accumulate(rows for _, rows in batch)]),
            sequence_lengths=tensor([each.cached + rows for each, rows in batch]),
            block_table=tensor([each.pages + [0] * (width - len(each.pages)) for each, _ in batch]),
            tokens=tokens,
            is_prompt=is_prompt,
        )
        self.model.synchronize()
        return list(tokens.tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues prompts with an engine of its own.")
    parser.add_argument("model", help="a hub id or a checkpoint folder")
    parser.add_argument("prompts", nargs="+")
    parser.add_argument("-n", "--max-tokens", type=int, default=16)
    parser.add_argument("--pages", type=int, default=64, help="of the KV cache")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--max-rows", type=int)
    parser.add_argument("--precise", action="store_true")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # A copy is aligned, as tensors that are mapped from a file may not be.
    weights = {name: each.detach().to(device, copy=True) for name, each in model.named_parameters()}
    module = mpkc.compile(
        model.config.to_dict(),
        weight_dtype=model.dtype,
        workers=arguments.workers,
        max_rows=arguments.max_rows,
        precise=arguments.precise,
    )
    eos = model.generation_config.eos_token_id
    stops = set(eos if isinstance(eos, list) else [eos])
    engine = Engine(module, weights, arguments.pages, stops)

    for prompt in arguments.prompts:
        tokens = tokenizer.encode(prompt)
        engine.add(Sequence(prompt, tokens, len(tokens) + arguments.max_tokens))
    for sequence in engine.run():
        reply = sequence.tokens[sequence.max_length - arguments.max_tokens :]
        text = tokenizer.decode(reply, skip_special_tokens=True)
        print(json.dumps({"prompt": sequence.prompt, "tokens": reply, "text": text}), flush=True)


if __name__ == "__main__":
    main()
