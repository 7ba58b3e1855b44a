#!/usr/bin/env python3
"""Keeps a report's measurements, and the kernels that they time, for the timing model's test."""

import argparse
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
MEASURED = ROOT / "test/data/measured"
# What a kernel is made from.
KERNEL_SOURCES = ["compiler", "ir", "models", "passes", "runtime", ":!runtime/vgpu"]
# Those of `mpkc compile --json` that do not depend on the release of NVRTC.
KERNEL_FACTS = ("tasks", "events", "workers", "loads", "shared_bytes")

Json = dict[str, Any]


def read_measurements(file: Path) -> Json:
    try:
        measurements = json.loads(file.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"keep: cannot read {file}: {error}")
    if not isinstance(measurements, dict) or measurements.get("format") != "mpk.measurements":
        sys.exit(f"keep: {file} is not a report's measurements.json")
    return measurements


def require_sound(measurements: Json) -> None:
    commit = measurements["commit"]
    if measurements["timing"] != "measured":
        sys.exit("keep: these times are modelled, and only a card's can judge the model")
    if measurements["self_test_passed"] is False:
        sys.exit("keep: the self-test failed on that card, so its times cannot be trusted")
    if not commit or measurements["dirty"]:
        sys.exit("keep: the bundle was made from changes that were not committed")
    if not measurements["target"] and not measurements["probes"]:
        sys.exit("keep: the card is not built in, so the report must have the part `probes`")
    compare = ["git", "-C", str(ROOT), "diff", "--quiet", commit, "--", *KERNEL_SOURCES]
    if subprocess.run(compare, check=False).returncode != 0:
        sys.exit(f"keep: the kernels may have changed; check out {commit} and build it")


def new_folder(measurements: Json) -> Path:
    """Further runs of one commit on one kind of card are numbered."""
    stem = f"{measurements['target'] or 'card'}-{measurements['commit'][:7]}"
    folder, numbers = MEASURED / stem, itertools.count(2)
    while folder.exists():
        if read_measurements(folder / "measurements.json") == measurements:
            sys.exit(f"keep: {folder} has these measurements already")
        folder = MEASURED / f"{stem}-{next(numbers)}"
    return folder


def run(*command: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


def record(step: Json, target: str, programs: Path, folder: Path) -> str:
    """Returns why the step can have no recording, or nothing."""
    if step.get("bench_options"):
        return "a recording is of a greedy decode step"
    config = json.loads((ROOT / f"models/shapes/{step['model']}.json").read_text())
    tuning = {"format": "mpk.tuning", "version": 1, "choices": step["choices"]}
    with tempfile.TemporaryDirectory() as name:
        model, choices, artifact = (Path(name, n) for n in ("m.json", "t.json", "m.mpk"))
        model.write_text(json.dumps(config | step["changes"]))
        choices.write_text(json.dumps(tuning))
        options = [*step["options"], "--tuning", choices, "--target", target, "--json"]
        result = run(programs / "mpkc", "compile", model, *options, "-o", artifact)
        if result.returncode == 0:
            facts = json.loads(result.stdout)
            if differing := [key for key in KERNEL_FACTS if facts[key] != step[key]]:
                return f"the card ran a kernel with other {', '.join(differing)}"
            options = [f"--{key}={step[key]}" for key in ("batch", "context")]
            options += ["-o", folder / f"{step['name']}.rec"]
            result = run(programs / "mpk-replay", "record", artifact, *options)
    if "is not a dense decoder" in result.stderr:
        return "a recording is of a dense decoder on one GPU"
    if "there is no target" in result.stderr:
        return f"its kernel was compiled for {target}, which is not built in"
    if result.returncode != 0:
        sys.exit(f"keep: cannot record {step['name']}: {result.stderr.strip()}")
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path, help="a report's measurements.json")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    arguments = parser.parse_args()
    measurements = read_measurements(arguments.measurements)
    require_sound(measurements)
    folder = new_folder(measurements)

    with tempfile.TemporaryDirectory() as name:
        draft = Path(name, "draft")
        draft.mkdir()
        shutil.copy(arguments.measurements, draft / "measurements.json")
        card = measurements["target"]
        if not card:
            card = str(draft / "target.json")
            Path(card).write_text(json.dumps(measurements["probes"], indent=2) + "\n")
        for step in measurements["steps"]:
            # A prebuilt kernel may be another card's.
            target = card if step["target"] == measurements["gpu"] else step["target"]
            if obstacle := record(step, target, arguments.build / "bin", draft):
                print(f"keep: {step['name']} has no recording: {obstacle}", file=sys.stderr)
        shutil.copytree(draft, folder)
    print(folder)


if __name__ == "__main__":
    main()
