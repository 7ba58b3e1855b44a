"""One process of the comparison with PyTorch. It prints its findings as lines of JSON.

Several run side by side. Each holds a shared lock while it uses the GPU, and holds the lock alone
while it is being timed.
"""

import argparse
import fcntl
import inspect
import json
import math
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

SAMPLES = 7
STEPS_PER_SAMPLE = 16
COMPARED_TOKENS = 16


def emit(**findings: object) -> None:
    print(json.dumps(findings), flush=True)


def random_model(config_file: Path) -> Any:
    """Keeps activations near 1. With transformers' own initialisation, attention is almost uniform
    and norm weights are 1, which would hide most faults."""
    config = transformers.AutoConfig.for_model(**json.loads(config_file.read_text()))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1:
            parameter.normal_(1 if name.endswith("norm.weight") else 0, 0.3)
        elif "embed_tokens" in name and not config.tie_word_embeddings:
            parameter.normal_(0, 1)
        else:
            parameter.normal_(0, parameter.shape[1] ** -0.5)
    return model


def relative_error(found: Any, expected: Any) -> float | None:
    error = float((found.double() - expected.double()).norm() / expected.double().norm())
    return error if math.isfinite(error) else None


class Decoder:
    """Greedy decoding with a static cache. All its state is on the device and stays in place, so a
    step can be replayed with no work on the host."""

    def __init__(self, model: Any, prompt: Any) -> None:
        self.model, self.prompt = model, prompt
        length = math.ceil((prompt.shape[1] + STEPS_PER_SAMPLE) / 16) * 16
        self.cache = transformers.StaticCache(config=model.config, max_cache_len=length)
        renamed = "cache" in inspect.signature(model.forward).parameters
        self.options = {"cache" if renamed else "past_key_values": self.cache, "use_cache": True}
        self.token = prompt[:, :1].clone()
        self.logits = torch.zeros(model.config.vocab_size, device=prompt.device)

    def rewind(self) -> None:
        self.cache.reset()
        self.model(self.prompt, logits_to_keep=1, **self.options)
        self.token.copy_(self.prompt[:, :1])

    def step(self) -> None:
        logits = self.model(self.token, **self.options).logits
        self.logits.copy_(logits[0, 0])
        self.token.copy_(logits.argmax(-1))

    def logits_of(self, step: Callable[[], object]) -> Any:
        self.rewind()
        step()
        return self.logits.clone()

    def microseconds_of(self, step: Callable[[], object]) -> float:
        def now() -> float:
            if self.token.is_cuda:
                torch.cuda.synchronize()
            return time.perf_counter()

        samples = []
        for _ in range(SAMPLES):
            self.rewind()
            start = now()
            for _ in range(STEPS_PER_SAMPLE):
                step()
            samples.append((now() - start) / STEPS_PER_SAMPLE * 1e6)
        return statistics.median(samples)


def time_steps(model: Any, prompt: Any, take_turn: Callable[[], None]) -> None:
    decoder = Decoder(model, prompt)
    expected = decoder.logits_of(decoder.step)
    start = time.monotonic()
    step = torch.compile(decoder.step, fullgraph=True, dynamic=False)
    for _ in range(2):
        decoder.logits_of(step)
    emit(compile_s=time.monotonic() - start)

    take_turn()
    emit(without_graph_step_us=decoder.microseconds_of(step))
    if prompt.is_cuda:
        # One graph for the whole step spares PyTorch the guards that "reduce-overhead" checks.
        decoder.rewind()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        step = graph.replay
        emit(step_us=decoder.microseconds_of(step))
    emit(compiled_against_eager=relative_error(decoder.logits_of(step), expected))


def widen_as_it_runs(model: Any) -> None:
    """Float32, one module at a time, so that it fits wherever bfloat16 does."""

    def widen(module: Any, *_: object) -> None:
        module.float()

    def narrow(module: Any, *_: object) -> None:
        module.bfloat16()

    for module in model.modules():
        if list(module.parameters(recurse=False)):
            module.register_forward_pre_hook(widen)
            module.register_forward_hook(narrow)


def compare_logits(model: Any, prompt: Any, mpkc_run: list[str], folder: Path) -> None:
    """mpkc generates, and transformers is fed the same tokens."""
    model.save_pretrained(folder)
    ids = prompt[0].tolist()
    command = [*mpkc_run, "--weights", str(folder), "--ids", ",".join(map(str, ids)), "--json"]
    command += ["-n", str(COMPARED_TOKENS), "--ignore-eos", "--logits", str(folder / "logits.npy")]
    run = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if run.returncode != 0:
        raise SystemExit(run.returncode)
    sequence = torch.tensor([ids + json.loads(run.stdout)["tokens"][:-1]], device=prompt.device)
    ours = torch.tensor(np.load(folder / "logits.npy"), device=prompt.device)

    def logits() -> Any:
        return model(sequence, logits_to_keep=COMPARED_TOKENS, use_cache=False).logits[0]

    rounded = logits()
    widen_as_it_runs(model)
    exact = logits()
    emit(
        mpkc_against_float32=relative_error(ours, exact),
        bfloat16_against_float32=relative_error(rounded, exact),
        mpkc_against_bfloat16=relative_error(ours, rounded),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["time", "logits"])
    parser.add_argument("config", type=Path)
    parser.add_argument("--context", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--lock", type=Path, required=True)
    parser.add_argument("--seconds", type=int, required=True, help="to get ready in")
    parser.add_argument("--checkpoint", type=Path, help="where to write the weights for mpkc")
    parser.add_argument("--mpkc-run", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()

    # The alarm ends a process that is too slow, which frees the lock for the others.
    signal.alarm(arguments.seconds)
    with arguments.lock.open("w") as lock:

        def take_turn() -> None:
            signal.alarm(0)
            fcntl.flock(lock, fcntl.LOCK_UN)
            fcntl.flock(lock, fcntl.LOCK_EX)

        fcntl.flock(lock, fcntl.LOCK_SH)
        emit(torch=torch.__version__, transformers=transformers.__version__)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.set_grad_enabled(False)
        torch.manual_seed(0)
        device = torch.device(arguments.device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        # Not left in force: torch.compile would trace every call through it.
        with device:
            model = random_model(arguments.config)
            prompt = torch.randint(model.config.vocab_size, (1, arguments.context))
        if arguments.job == "time":
            time_steps(model, prompt, take_turn)
        else:
            compare_logits(model, prompt, arguments.mpkc_run, arguments.checkpoint)


if __name__ == "__main__":
    main()
