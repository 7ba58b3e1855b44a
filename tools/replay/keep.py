#!/usr/bin/env python3
"""Keeps a report's measurements, and the kernels that they time, for the timing model's test."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
# What a kernel is made from.
KERNEL_SOURCES = ["compiler", "ir", "models", "passes", "runtime", ":!runtime/vgpu"]


def require_same_kernels(measurements: dict[str, Any]) -> None:
    commit = measurements["commit"]
    if measurements["timing"] != "measured":
        sys.exit("keep: these times are modelled, and only a card's can judge the model")
    if not commit or measurements["dirty"]:
        sys.exit("keep: the bundle was made from changes that were not committed")
    compare = ["git", "-C", str(ROOT), "diff", "--quiet", commit, "--", *KERNEL_SOURCES]
    if subprocess.run(compare, check=False).returncode != 0:
        sys.exit(f"keep: the kernels may have changed; check out {commit} and build it")


def record(step: dict[str, Any], target: str, programs: Path, folder: Path) -> None:
    config = json.loads((ROOT / f"models/shapes/{step['model']}.json").read_text())
    tuning = {"format": "mpk.tuning", "version": 1, "choices": step["choices"]}
    with tempfile.TemporaryDirectory() as name:
        model, choices, artifact = (Path(name, n) for n in ("m.json", "t.json", "m.mpk"))
        model.write_text(json.dumps(config | step["changes"]))
        choices.write_text(json.dumps(tuning))
        options: list[str | Path] = [
            *step["options"],
            "--tuning",
            choices,
            "--target",
            target,
            "-o",
            artifact,
        ]
        subprocess.run([programs / "mpkc", "compile", model, *options], check=True)
        workload = [f"--{key}={step[key]}" for key in ("batch", "context")]
        output: list[str | Path] = ["-o", folder / f"{step['name']}.rec"]
        command: list[str | Path] = [
            programs / "mpk-replay",
            "record",
            artifact,
            *workload,
            *output,
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if "is not a dense decoder" in result.stderr:
            print(f"keep: {step['name']} has no recording", file=sys.stderr)
        elif result.returncode != 0:
            sys.exit(f"keep: cannot record {step['name']}: {result.stderr.strip()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path, help="a report's measurements.json")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    measurements = json.loads(arguments.measurements.read_text())
    require_same_kernels(measurements)
    target = measurements["target"]
    if not target and not measurements["probes"]:
        sys.exit("keep: the card is not built in, and its probes did not run")
    folder = ROOT / f"test/data/measured/{target or 'card'}-{measurements['commit'][:7]}"
    if folder.exists():
        sys.exit(f"keep: {folder} exists")

    with tempfile.TemporaryDirectory() as name:
        draft = Path(name)
        shutil.copy(arguments.measurements, draft / "measurements.json")
        if not target:
            target = str(draft / "target.json")
            Path(target).write_text(json.dumps(measurements["probes"], indent=2) + "\n")
        for step in measurements["steps"]:
            # A recording is of a greedy step.
            if not step.get("bench_options"):
                record(step, target, arguments.build / "bin", draft)
        shutil.copytree(draft, folder)
    print(folder)


if __name__ == "__main__":
    main()
