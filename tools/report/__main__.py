"""Tests and times mpkc on this machine's GPU, most important first, saving as it goes."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import features
import measurements
import parts
import samples
import tables
from kernels import DEFAULT, STRATEGIES, Kernels
from peer import compare_with_pytorch
from session import Case, Row, Session

PARTS: dict[str, Callable[[Session, Kernels], Iterable[Row]]] = {
    "self-test": parts.self_test,
    "models": parts.models,
    "probes": parts.probes,
    "features": features.try_each,
    "virtual": parts.virtual_against_card,
    "further": parts.further_workloads,
    "pytorch": compare_with_pytorch,
}
# It runs beside the others, and its row comes last.
BACKGROUND_PART = "timing-model"
MODELS = ["qwen3-8b:1024", "llama-3.2-1b:128", "qwen3-0.6b:1024"]
FURTHER = ["llama-3.2-1b:128:8", "llama-3.2-1b:16384"]


class Report:
    """Its files are whole after every row."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.started = time.monotonic()
        self.parts: dict[str, list[Row]] = {}

    def add(self, part: str, row: Row) -> None:
        self.parts.setdefault(part, []).append(row)
        print(f"report: {self.seconds():.0f} s: {part}: {json.dumps(row)}", file=sys.stderr)
        self.save(finished=False)

    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 1)

    def save(self, finished: bool) -> None:
        content = {"format": "mpk.report", "version": 1, "finished": finished}
        content |= {"seconds": self.seconds(), "parts": self.parts}
        measured = measurements.collect(self.session, self.parts)
        for name, text in [
            ("report.json", json.dumps(content, indent=2) + "\n"),
            ("report.md", tables.render(self.parts)),
            ("measurements.json", json.dumps(measured, indent=2) + "\n"),
        ]:
            draft = self.session.output / f".{name}"
            draft.write_text(text, encoding="utf-8")
            draft.replace(self.session.output / name)

    def has_problems(self) -> bool:
        return any("problem" in row for rows in self.parts.values() for row in rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="report", description=__doc__)
    names = [*PARTS, BACKGROUND_PART]
    case = "MODEL:CONTEXT[:BATCH]"
    add = parser.add_argument
    add("--output", type=Path, default=Path("results"), help="a folder (default: results)")
    add("--device", default="cuda:0", help="cuda:N (default: cuda:0) or virtual")
    add("--seconds", type=int, default=470, help="what is not done by then is cut (default: 470)")
    add("--parts", nargs="+", choices=names, default=names, help="default: all")
    add("--models", nargs="+", default=MODELS, metavar=case, help=f"default: {' '.join(MODELS)}")
    add("--further", nargs="+", default=FURTHER, metavar=case, help=f"default: {' '.join(FURTHER)}")
    add("--features", nargs="+", choices=samples.NAMES, default=samples.NAMES, help="default: all")
    add("--small", action="store_true", help="time the features on tiny shapes, as a rehearsal")
    add("--target", help="what to compile for (default: the first GPU, else h100)")
    add("--mpkc", type=Path, default=Path(__file__).parents[1] / "bin/mpkc", help="the program")
    arguments = parser.parse_args()
    arguments.mpkc = arguments.mpkc.resolve()
    if not arguments.mpkc.is_file():
        parser.error(f"{arguments.mpkc} does not exist; name the program with --mpkc")
    if arguments.device != "virtual" and not arguments.device.removeprefix("cuda:").isdecimal():
        parser.error(f"--device is '{arguments.device}'; expected cuda:N or virtual")

    def parse_case(text: str) -> Case:
        name, *counts = text.split(":")
        shapes = arguments.mpkc.parents[1] / "share/mpkc/shapes"
        config = Path(name) if name.endswith(".json") else shapes / f"{name}.json"
        if len(counts) not in (1, 2) or not all(count.isdecimal() for count in counts):
            parser.error(f"'{text}' is not of the form {case}")
        if not config.is_file():
            parser.error(f"{config} does not exist; name a config, or one of those in {shapes}")
        return Case(config.resolve(), int(counts[0]), int(counts[1]) if counts[1:] else 1)

    arguments.models = [parse_case(text) for text in arguments.models]
    arguments.further = [parse_case(text) for text in arguments.further]
    if any(case.batch != 1 for case in arguments.models):
        parser.error("--models are compared with PyTorch at batch 1; give batches to --further")
    try:
        arguments.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--output: {error}")
    return arguments


def start_compiling(session: Session, kernels: Kernels, chosen: list[str]) -> None:
    def start_each(cases: list[Case]) -> None:
        for strategy in [DEFAULT, *STRATEGIES]:
            for case in cases:
                kernels.for_case(case, strategy)

    if "models" in chosen:
        start_each(session.cases)
    if "features" in chosen:
        features.start_compiling(session, kernels)
    if "further" in chosen:
        start_each(session.further_cases)


def run_parts(session: Session, chosen: list[str], report: Report) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as compilers, ThreadPoolExecutor(1) as background:
        try:
            kernels = Kernels(session, compilers)
            start_compiling(session, kernels, chosen)
            if session.device != "virtual" and session.self_test_passed() is False:
                chosen = [*chosen, "self-test"]
            modelling = None
            if BACKGROUND_PART in chosen:
                modelling = background.submit(parts.model_last_case, session, kernels)
            for part, find_rows in PARTS.items():
                for row in find_rows(session, kernels) if part in chosen else []:
                    report.add(part, row)
            if modelling:
                report.add(BACKGROUND_PART, modelling.result())
        finally:
            session.deadline = 0


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="mpkc-report-") as scratch:
        session = Session(
            program=arguments.mpkc,
            device=arguments.device,
            target=["--target", arguments.target] if arguments.target else [],
            cases=arguments.models,
            further_cases=arguments.further,
            features=arguments.features,
            is_small=arguments.small,
            has_self_test="self-test" in arguments.parts,
            output=arguments.output,
            scratch=Path(scratch),
            deadline=time.monotonic() + arguments.seconds,
        )
        report = Report(session)
        run_parts(session, arguments.parts, report)
    report.save(finished=True)
    sys.stdout.buffer.write(tables.render(report.parts).encode())
    return int(report.has_problems())


if __name__ == "__main__":
    sys.exit(main())
