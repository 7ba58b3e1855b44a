#!/usr/bin/env python3
"""Takes the figures of docs/performance.md that need no GPU, and the table of everything."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import networks, table

ROOT = Path(__file__).parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN3_8B = ROOT / "models/shapes/qwen3-8b.json"
REPEATS = 3
SHORT, LONG, CHECKED = 1, 17, 4
# How it differs in size from Llama-3.2-1B.
LLAMA_70B = {
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "head_dim": 128,
    "tie_word_embeddings": False,
}
# The model, and further arguments of `mpkc bench`.
WORKLOADS = [
    ("llama-3.2-1b", "--target h100 --context 128 --baseline"),
    ("qwen3-0.6b", "--target h100 --context 1024 --baseline"),
    ("llama-3.2-1b", "--target h100 --context 128 --batch 8"),
    ("llama-3.2-1b", "--target h100 --context 16384"),
    ("llama-3.2-1b", "--target a100 --context 128"),
    ("llama-3.2-1b", "--target l4 --context 128"),
    ("qwen3-8b", "--target h100 --context 1024"),
    *(("qwen3-8b", f"--target h100 --context 1024 --batch {batch}") for batch in (16, 32, 64)),
    ("qwen3-8b", "--target h100 --context 1024 --rows 16"),
    ("qwen3-8b", "--target h100 --context 1024 --quantize int8"),
    ("qwen3-8b", "--target h100 --context 1024 --quantize int4"),
    ("qwen3-8b", "--target h100 --context 1024 --tensor-parallel 2"),
    ("qwen3-8b", "--target h100 --context 1024 --tensor-parallel 4"),
    ("qwen3-30b-a3b", "--target h100 --context 2048"),
]
# The model, the target and the tokens.
PROMPTS = [
    ("llama-3.2-1b", "h100", 2048),
    *(("qwen3-8b", "h100", tokens) for tokens in (128, 512, 1000, 2048, 8192)),
    ("qwen3-30b-a3b", "h100", 2048),
    *(("qwen3-8b", target, 2048) for target in ("a100", "l4", "rtx5090")),
]
# The model, its context and batch, a start, and the choice that is tried against it.
CHOICES: list[tuple[str, int, int, dict[str, int], dict[str, int]]] = [
    ("qwen3-0.6b", 1024, 1, {"ring_kib": 0}, {"steps_ahead": 2}),
    ("llama-3.2-1b", 128, 1, {}, {"fewest_slices": 8}),
    ("llama-3.2-1b", 300, 8, {}, {"attention_run_tiles": 2}),
    ("llama-3.2-1b", 512, 1, {}, {"attention_tile_kib": 32}),
]


@dataclass
class Cost:
    seconds: float
    mebibytes: float
    output: bytes = b""


def measure_once(command: list[str]) -> Cost:
    start = time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            sys.exit(f"benchmark: failed: {' '.join(command)}")
        output.seek(0)
        return Cost(time.monotonic() - start, usage.ru_maxrss / 1024, output.read())


def measure(*command: object) -> Cost:
    costs = [measure_once([str(word) for word in command]) for _ in range(REPEATS)]
    return Cost(statistics.median(c.seconds for c in costs), max(c.mebibytes for c in costs))


def model_workload(mpkc: Path, config: Path, options: str) -> None:
    command = [str(mpkc), "bench", str(config), *options.split()]
    cost = measure_once([*command, "--device", "virtual", "--json"])
    found = json.loads(cost.output)
    times = [key for key in found if key.endswith("_us") and found[key] is not None]
    print(
        f"{config.stem} {options}: {', '.join(f'{key} {found[key]:.1f}' for key in times)} "
        f"(modelled), in {cost.seconds:.0f} s and {cost.mebibytes:.0f} MiB (measured)",
        flush=True,
    )


def model_steps(mpkc: Path) -> None:
    for model, options in WORKLOADS:
        model_workload(mpkc, ROOT / f"models/shapes/{model}.json", options)


def write_variant(model: str, changes: Mapping[str, object], path: Path) -> Path:
    config = json.loads((ROOT / f"models/shapes/{model}.json").read_text())
    path.write_text(json.dumps(config | dict(changes)))
    return path


def write_tuning(choices: Mapping[str, int], folder: Path) -> Path:
    path = folder / "tuning.json"
    path.write_text(json.dumps({"format": "mpk.tuning", "version": 1, "choices": choices}))
    return path


def model_prompt(mpkc: Path) -> None:
    for model, target, tokens in PROMPTS:
        options = f"--target {target} --context {tokens} --prefill"
        model_workload(mpkc, ROOT / f"models/shapes/{model}.json", options)
    with tempfile.TemporaryDirectory() as folder:
        tuning = write_tuning({"wgmma": 0}, Path(folder))
        model_workload(mpkc, QWEN3_8B, f"--target h100 --context 2048 --prefill --tuning {tuning}")


def model_network(mpkc: Path) -> None:
    for target in ("h100", "a100"):
        model_workload(mpkc, ROOT / "models/mlp.json", f"--target {target}")
    with tempfile.TemporaryDirectory() as folder:
        graph = Path(folder) / "bert-base.json"
        graph.write_text(json.dumps(networks.encoder({"rows": 128, "hidden": 768, "layers": 12})))
        model_workload(mpkc, graph, "--target a100")


def model_choices(mpkc: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for model, context, batch, start, choice in CHOICES:
            cut = Path(folder) / f"{model}-cut.json"
            write_variant(model, {"num_hidden_layers": 2, "vocab_size": 4096}, cut)
            for choices in (start, start | choice):
                tuning = write_tuning(choices, Path(folder))
                print(choices, end=" ")
                options = f"--target h100 --context {context} --batch {batch} --tuning {tuning}"
                model_workload(mpkc, cut, options)


def measure_quality(mpkc: Path) -> None:
    text = (ROOT / "test/data/passage.txt").read_text().strip()
    score = [str(mpkc), "run", MODEL, "--score", "--prompt", text, "--json"]
    for options in ("--precise", "", *(f"--quantize {code}" for code in ("int8", "fp8", "int4"))):
        cost = measure_once([*score, *options.split()])
        found = json.loads(cost.output)
        print(
            f"SmolLM2-135M {options}: perplexity {found['perplexity']:.5f} over "
            f"{len(found['logprobs'])} tokens, in {cost.mebibytes:.0f} MiB (on {found['device']})",
            flush=True,
        )


def report(figure: str, cost: Cost) -> None:
    print(f"{figure}: {cost.seconds:.2f} s, {cost.mebibytes:.0f} MiB (measured)", flush=True)


def measure_compiling(mpkc: Path, folder: Path) -> None:
    options = ["--target", "h100", "-o", folder / "model.mpk"]
    command = [mpkc, "compile", QWEN3_8B, *options]
    os.environ["MPKC_CACHE_SIZE"] = "0"
    report("Qwen3-8B without the cache", measure(*command))
    os.environ["MPKC_CACHE_SIZE"] = "1G"
    subprocess.run([str(word) for word in command], check=True)
    report("Qwen3-8B from the cache", measure(*command))

    large = write_variant("llama-3.2-1b", LLAMA_70B, folder / "llama-3.1-70b.json")
    os.environ["MPKC_CACHE_SIZE"] = "0"
    cost = measure(mpkc, "compile", large, "--tensor-parallel", 8, *options)
    report("Llama-3.1-70B for 8 GPUs", cost)

    for layers in (100, 1000):
        deep = write_variant("qwen3-0.6b", {"num_hidden_layers": layers}, folder / "deep.json")
        cost = measure(
            mpkc, "compile", deep, "--emit", "cuda", "--target", "h100", "-o", folder / "deep.cu"
        )
        report(f"{layers} layers, up to CUDA", cost)


def measure_decoding(mpkc: Path, folder: Path) -> None:
    artifact = folder / "model.mpk"
    direct = write_tuning({"ring_kib": 0}, folder)
    run = [mpkc, "run", artifact, "--weights", MODEL, "--device", "virtual", "--ignore-eos"]
    run += ["--prompt", "The capital of France is", "-n"]
    for loads, options in (("the ring", []), ("direct loads", ["--tuning", str(direct)])):
        command = [str(mpkc), "compile", MODEL, "--target", "h100", "-o", str(artifact)]
        subprocess.run([*command, *options], check=True)
        short, long = measure(*run, SHORT), measure(*run, LONG)
        per_token = (long.seconds - short.seconds) / (LONG - SHORT)
        report(f"A token of SmolLM2-135M, {loads}", Cost(per_token, long.mebibytes))
    # With the ring, checking takes minutes.
    report(f"{CHECKED} checked tokens, direct loads", measure(*run, CHECKED, "--sanitize"))


def measure_page(mpkc: Path, folder: Path) -> None:
    page = folder / "page.html"
    command = [str(mpkc), "inspect", str(QWEN3_8B), "--target", "h100", "--html", str(page)]
    report("Qwen3-8B's page without times", measure(*command, "--device", "none"))
    cost = measure_once([*command, "--device", "virtual"])
    report(f"Qwen3-8B's page of {page.stat().st_size / 1e6:.1f} MB", cost)


def measure_host(mpkc: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MPKC_CACHE_DIR"] = folder
        for part in (measure_compiling, measure_decoding, measure_page):
            part(mpkc, Path(folder))


def main() -> None:
    parts = {
        "host": (measure_host, "what mpkc costs on the host"),
        "steps": (model_steps, "modelled decode steps"),
        "prompt": (model_prompt, "modelled prompts"),
        "network": (model_network, "modelled networks"),
        "choices": (model_choices, "tuning choices against their defaults"),
        "quality": (measure_quality, "the perplexity of each weight format"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    common = argparse.ArgumentParser(add_help=False)
    for taker in (parser, common):
        taker.add_argument("--mpkc", type=Path, default=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="part", required=True)
    for name, (_, summary) in parts.items():
        commands.add_parser(name, parents=[common], help=summary)
    summary = "each feature through each interface, by distance from its floor"
    table.add_arguments(commands.add_parser("table", parents=[common], help=summary))
    arguments = parser.parse_args(namespace=argparse.Namespace(mpkc=ROOT / "build/bin/mpkc"))
    if arguments.part == "table":
        sys.exit(table.run(arguments))
    parts[arguments.part][0](arguments.mpkc)


if __name__ == "__main__":
    main()
