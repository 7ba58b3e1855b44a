"""Tests and times mpkc on this machine's GPU, most important first, saving as it goes."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from peer import compare_with_pytorch
from session import Case, Row, Session

PARTS = {"pytorch": compare_with_pytorch}
MODELS = ["qwen3-8b:1024", "llama-3.2-1b:128", "qwen3-0.6b:1024"]


def parse_case(text: str, shapes: Path) -> Case:
    name, context = text.rsplit(":", 1)
    return Case(Path(name) if name.endswith(".json") else shapes / f"{name}.json", int(context))


def main() -> int:
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    parser.add_argument("--mpkc", type=Path, default=Path(__file__).parents[1] / "bin/mpkc")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--output", type=Path, default=Path("results"))
    parser.add_argument("--seconds", type=int, default=470)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    shapes = arguments.mpkc.parents[1] / "share/mpkc/shapes"
    cases = [parse_case(text, shapes) for text in arguments.models]
    arguments.output.mkdir(parents=True, exist_ok=True)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as scratch:
        deadline = time.monotonic() + arguments.seconds
        session = Session(
            arguments.mpkc, arguments.device, cases, arguments.output, Path(scratch), deadline
        )
        for part in arguments.parts:
            for row in PARTS[part](session):
                print(json.dumps(row), flush=True)
                rows.append(row)
                (arguments.output / "report.json").write_text(json.dumps(rows, indent=2) + "\n")
    return int(any("problem" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
