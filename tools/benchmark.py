#!/usr/bin/env python3
"""Measures the figures of docs/benchmarks.md on this machine."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPEATS = 3
SHORT, LONG, CHECKED = 1, 17, 4


@dataclass
class Cost:
    seconds: float
    mebibytes: float


def measure_once(command: list[str]) -> Cost:
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"benchmark: failed: {' '.join(command)}")
    return Cost(time.monotonic() - start, usage.ru_maxrss / 1024)


def measure(*command: object) -> Cost:
    costs = [measure_once([str(word) for word in command]) for _ in range(REPEATS)]
    return Cost(statistics.median(c.seconds for c in costs), max(c.mebibytes for c in costs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpkc", type=Path, default=ROOT / "build/bin/mpkc")
    mpkc = parser.parse_args().mpkc
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.mpk"
        to_artifact = ["--target", "h100", "-o", str(artifact)]
        cost = measure(mpkc, "compile", ROOT / "models/shapes/qwen3-8b.json", *to_artifact)
        print(f"Compile Qwen3-8B: {cost.seconds:.1f} s, {cost.mebibytes:.0f} MiB (measured)")

        subprocess.run([mpkc, "compile", MODEL, *to_artifact], check=True)
        run = [mpkc, "run", artifact, "--weights", MODEL, "--device", "virtual", "--ignore-eos"]
        run += ["--prompt", "The capital of France is", "-n"]
        short, long = measure(*run, SHORT), measure(*run, LONG)
        per_token = (long.seconds - short.seconds) / (LONG - SHORT)
        print(
            f"Decode SmolLM2-135M on the virtual GPU: {per_token:.2f} s a token, "
            f"{long.mebibytes:.0f} MiB (measured)"
        )

        checked = measure(*run, CHECKED, "--sanitize")
        plain = measure(*run, CHECKED)
        print(
            f"Its first {CHECKED} tokens with --sanitize: {checked.seconds / plain.seconds:.1f} "
            f"times as long, {checked.mebibytes:.0f} MiB (measured)"
        )


if __name__ == "__main__":
    main()
