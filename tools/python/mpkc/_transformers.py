"""transformers' `generate` on the megakernel.

transformers still prepares the call, and hands the decoding loop to us through `custom_generate`.
"""

import inspect
import threading
import types
from dataclasses import replace
from typing import Any, TypeVar

from mpkc import _arguments, _device, _generation_settings, _module
from mpkc._device import Device
from mpkc._engine import Engine, Request
from mpkc._errors import BadInput
from mpkc._live_model import LiveModel
from mpkc._sampling import Sampling

CausalModel = TypeVar("CausalModel")


def _samplings(config: Any, processors: Any, count: int) -> list[Sampling]:
    import torch
    from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

    sampling = Sampling(temperature=1.0)
    for processor in processors:
        if type(processor) is TemperatureLogitsWarper:
            sampling = replace(sampling, temperature=processor.temperature)
        elif type(processor) is TopKLogitsWarper:
            sampling = replace(sampling, top_k=processor.top_k)
        elif type(processor) is TopPLogitsWarper and processor.top_p > 0:
            sampling = replace(sampling, top_p=processor.top_p)
        elif type(processor) is TopPLogitsWarper:
            sampling = replace(sampling, top_k=1)
        elif getattr(processor, "min_p", None) != 0:
            raise BadInput(f"the megakernel does not implement {type(processor).__name__}")
    if not config.do_sample:
        return [Sampling()] * count
    # So that torch.manual_seed makes a run repeatable.
    seeds = torch.randint(2**63 - 1, (count,), device="cpu").tolist()
    return [replace(sampling, seed=seed) for seed in seeds]


def _prompts(input_ids: Any, mask: Any) -> list[list[int]]:
    """Masked tokens take no position in transformers, so they can be left out."""
    if mask is None:
        prompts: list[list[int]] = input_ids.tolist()
        return prompts
    if mask.shape != input_ids.shape:
        raise BadInput(
            f"attention_mask has shape {list(mask.shape)}; expected {list(input_ids.shape)}"
        )
    kept = mask.cpu() != 0
    if not kept[:, -1].all():
        raise BadInput("attention_mask pads on the right; expected padding_side='left'")
    return [ids[keep].tolist() for ids, keep in zip(input_ids, kept, strict=True)]


def _collect(
    requests: list[Request],
    prompts: Any,
    steps: int,
    pad: int | None,
    criteria: Any,
    streamer: Any,
) -> Any:
    """Takes a token of each sequence in turn, and pads those that have ended, as transformers does.

    The kernel runs ahead and may hold every SM, so all tensors here are on the CPU.
    """
    import torch

    start = prompts.shape[1]
    sequences = torch.cat([prompts, prompts.new_zeros(len(requests), steps)], dim=1).long()
    running = set(range(len(requests)))
    for length in range(start + 1, start + steps + 1):
        tokens = [
            next(request) if row in running or pad is None else pad
            for row, request in enumerate(requests)
        ]
        sequences[:, length - 1] = sequences.new_tensor(tokens)
        if streamer is not None:
            streamer.put(sequences[:, length - 1].clone())
        for row, has_ended in enumerate(criteria(sequences[:, :length], None).tolist()):
            if has_ended and row in running:
                running.remove(row)
                if pad is not None:
                    requests[row].cancel()
        if not running:
            break
    return sequences[:, :length].contiguous()


def _decode(
    live: LiveModel,
    model: Any,
    input_ids: Any,
    *,
    streamer: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    attention_mask: Any = None,
    **_: object,
) -> Any:
    import torch
    from transformers import EosTokenCriteria
    from transformers.generation import GenerateDecoderOnlyOutput

    config = generation_config
    padded = input_ids.cpu()
    prompts = _prompts(padded, attention_mask)
    samplings = _samplings(config, logits_processor, len(prompts))
    steps = max(stopping_criteria.max_length - padded.shape[1], 1)
    # The last token takes no position.
    bound = live.bind(model, [len(prompt) + steps - 1 for prompt in prompts])
    module = bound.module

    stops, pad = [], None
    for criterion in stopping_criteria:
        if type(criterion) is EosTokenCriteria:
            criterion.eos_token_id = criterion.eos_token_id.cpu()
            stops += criterion.eos_token_id.flatten().tolist()
            pad = stops[0] if config.pad_token_id is None else int(config.pad_token_id)
    stops = [token for token in stops if 0 <= token < module.vocabulary]
    logits = None
    if config.return_dict_in_generate and config.output_logits:
        shape = (steps, module.vocabulary)
        logits = [torch.zeros(shape, dtype=torch.float32, device=model.device) for _ in prompts]

    chunk = (
        min(config.prefill_chunk_size, module.prompt_rows) if config.prefill_chunk_size else None
    )
    with Engine(bound, prefill_chunk=chunk) as engine:
        requests = [
            engine.submit(
                prompt,
                steps,
                stop_tokens=stops,
                sampling=samplings[row],
                logits=logits[row] if logits else None,
            )
            for row, prompt in enumerate(prompts)
        ]
        if streamer is not None:
            streamer.put(padded)
        sequences = _collect(requests, padded, steps, pad, stopping_criteria, streamer)
    if streamer is not None:
        streamer.end()

    sequences = sequences.to(input_ids.device)
    if not config.return_dict_in_generate:
        return sequences
    taken = sequences.shape[1] - padded.shape[1]
    rows = torch.stack([each[:taken] for each in logits], dim=1).unbind() if logits else None
    return GenerateDecoderOnlyOutput(sequences=sequences, logits=rows)


def accelerate(model: CausalModel, *, device: Device | None = None, **options: Any) -> CausalModel:
    """Makes a transformers model's `generate` run on the megakernel, and returns that model.

    The weights are borrowed where they are: on the CPU, that means the virtual GPU. `forward` is
    left alone, and `del model.generate` undoes this.
    """
    from transformers import GenerationMixin, PreTrainedModel

    subject: Any = model
    if not isinstance(subject, PreTrainedModel) or not isinstance(subject, GenerationMixin):
        raise _arguments.wrong_type("model", model, "a model from AutoModelForCausalLM")
    if getattr(subject.generate, "__module__", None) not in (__name__, GenerationMixin.__module__):
        raise BadInput("the model has a `generate` of its own, which would be lost")
    _module.require_known(options)
    live = LiveModel(None if device is None else _device.choose(device), options)
    live.bind(subject, [])
    # A streamer or a stopping criterion that generates must get an error, not a deadlock.
    lock = threading.RLock()
    parameters = list(inspect.signature(GenerationMixin.generate).parameters)[1:]

    def generate(self: Any, *positional: Any, **keywords: Any) -> Any:
        arguments = dict(**dict(zip(parameters, positional, strict=False)), **keywords)
        _generation_settings.require_implemented(self, arguments)
        streamer = arguments.pop("streamer", None)

        def decode(model: Any, input_ids: Any, **prepared: Any) -> Any:
            with lock:
                return _decode(live, model, input_ids, streamer=streamer, **prepared)

        return GenerationMixin.generate(self, **arguments | {"custom_generate": decode})

    subject.generate = types.MethodType(generate, subject)
    return model
