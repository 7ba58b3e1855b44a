"""Which arguments and settings of transformers' `generate` the megakernel implements.

Whatever is not listed is refused, so a setting that a later transformers adds is never ignored.
"""

from collections.abc import Mapping
from typing import Any

from mpkc._errors import BadInput

_ARGUMENTS = {
    *("inputs", "input_ids", "attention_mask", "generation_config", "stopping_criteria"),
    *("streamer", "tokenizer"),
}
_IMPLEMENTED = {
    *("max_length", "max_new_tokens", "max_time", "bos_token_id", "eos_token_id", "pad_token_id"),
    *("do_sample", "temperature", "top_k", "top_p", "num_return_sequences"),
    *("return_dict_in_generate", "output_logits", "prefill_chunk_size"),
}
# These change no token, or tune only a mode that is refused.
_WITHOUT_EFFECT = {
    *("use_cache", "max_cache_len", "compile_config", "disable_compile", "transformers_version"),
    *("decoder_start_token_id", "early_stopping", "length_penalty"),
    *("num_assistant_tokens", "num_assistant_tokens_schedule", "assistant_confidence_threshold"),
    *("assistant_lookbehind", "target_lookbehind"),
}
_ONLY_WHEN_SAMPLING = {"min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"}
# What turns a setting off besides None, where that is not 0 or False.
_OFF = {
    **dict.fromkeys(("num_beams", "num_beam_groups", "typical_p", "guidance_scale"), 1),
    **dict.fromkeys(("repetition_penalty", "encoder_repetition_penalty"), 1.0),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id"), None),
    "cache_implementation": "dynamic",
}


def _is_off(name: str, value: object) -> bool:
    if isinstance(value, list | tuple):
        return not value
    # Gemma's generation_config has this, and transformers drops it.
    if name == "cache_implementation" and value == "hybrid":
        return True
    return value is None or (isinstance(value, int | float | str) and value == _OFF.get(name, 0))


def require_implemented(model: Any, arguments: Mapping[str, Any]) -> None:
    from transformers import GenerationConfig

    # Entries that transformers does not know have no effect there either.
    names = {name for name in vars(GenerationConfig()) if not name.startswith("_")}
    settings = {}
    for config in (model.generation_config, arguments.get("generation_config")):
        for name in names:
            if (value := getattr(config, name, None)) is not None:
                settings[name] = value
    settings.update(arguments)

    allowed = _ARGUMENTS | _IMPLEMENTED | _WITHOUT_EFFECT
    if not settings.get("do_sample"):
        allowed |= _ONLY_WHEN_SAMPLING
    refused = sorted(
        name for name, value in settings.items() if name not in allowed and not _is_off(name, value)
    )
    if refused:
        off = ", ".join(f"{name}={_OFF.get(name)!r}" for name in refused)
        inherited = "" if arguments.keys() >= set(refused) else " (see the generation_config)"
        raise BadInput(
            f"the megakernel does not implement {', '.join(refused)}{inherited}; pass {off}, or "
            "`del model.generate` to return to PyTorch"
        )
