"""The command line of `tools/benchmark.py table`."""

import argparse
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import rows
from benchmarks.cases import INTERFACES, Case, Choices, covering_cases, every_case
from benchmarks.features import FEATURES
from benchmarks.machine import Build, CallFailed, Machine
from benchmarks.shapes import SHAPES
from benchmarks.timing import time_case

TARGETS = ("h100", "a100", "l4", "rtx5090", "b200")


class WrongCall(Exception):
    pass


def list_of(known: Collection[str] = ()) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        for name in names:
            if not name or (known and name not in known):
                expected = ", ".join(known) or "names with commas between them"
                raise argparse.ArgumentTypeError(f"found '{name}'; expected {expected}")
        return names

    return parse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--quick", action="store_true", help="each feature, shape, target and interface once"
    )
    parser.add_argument("--seed", type=int, default=0, help="of random shapes, and of --quick")
    for name, known in (("features", FEATURES), ("shapes", SHAPES), ("interfaces", INTERFACES)):
        parser.add_argument(
            f"--{name}",
            type=list_of(known),
            default=list(known),
            metavar="A,B",
            help=f"some of {', '.join(known)}",
        )
    parser.add_argument(
        "--targets",
        type=list_of(),
        metavar="A,B",
        help=f"names or files to model (default: the card here, else {', '.join(TARGETS)})",
    )
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="default: benchmarks/table.json in the build"
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=min(len(os.sched_getaffinity(0)), 4),
        metavar="N",
        help="cases to model at once (default: one for each core, up to 4)",
    )


def require(*files: Path) -> None:
    for file in files:
        if not file.exists():
            raise WrongCall(f"there is no {file}; run tools/setup --for-check, then ninja -C build")


def open_machines(build: Build, targets: list[str] | None, scratch: Path) -> dict[str, Machine]:
    require(build.mpkc, build.c_client)
    if not targets:
        try:
            card = Machine.open(build, scratch)
            return {card.name: card}
        except CallFailed as error:
            print(f"benchmark: no card, so device times are modelled ({error})", file=sys.stderr)
    require(build.fake_driver, build.caching_nvrtc)
    try:
        return {target: Machine.open(build, scratch, target) for target in targets or TARGETS}
    except CallFailed as error:
        raise WrongCall(error) from error


def take_table(arguments: argparse.Namespace, scratch: Path) -> list[rows.Row]:
    build = Build(arguments.mpkc)
    if arguments.jobs < 1:
        raise WrongCall(f"--jobs is {arguments.jobs}; expected at least 1")
    path = arguments.json or build.c_client.with_name("table.json")
    if path.is_dir():
        raise WrongCall(f"--json is the folder {path}; expected a file")
    machines = open_machines(build, arguments.targets, scratch)
    if "python" in arguments.interfaces:
        require(build.folder / "python/mpkc", build.python)
    choices = Choices(
        arguments.features, arguments.shapes, machines, arguments.interfaces, arguments.seed
    )
    cases = covering_cases(choices) if arguments.quick else every_case(choices)
    planned = sum(len(case.interfaces) for case in cases)

    taken: list[rows.Row] = []
    about = {"seed": arguments.seed, "quick": arguments.quick, "planned_rows": planned}
    rows.save(taken, about, path)
    saving, stopped = threading.Lock(), threading.Event()

    def take(case: Case) -> None:
        for row in time_case(case, machines[case.target], scratch):
            with saving:
                # Ctrl-C also ends the programs that were running, which is no failure of theirs.
                if stopped.is_set():
                    return
                taken.append(row)
                rows.save(taken, about, path)
                outcome = f"{row.status} in {row.took_seconds:.0f} s"
                print(f"[{len(taken)}/{planned}] {row.name}: {outcome}", file=sys.stderr)

    # Cases would disturb each other on a card.
    is_modelled = all(machine.is_modelled for machine in machines.values())
    with ThreadPoolExecutor(arguments.jobs if is_modelled else 1) as pool:
        try:
            list(pool.map(take, cases))
        finally:
            stopped.set()
            print(f"benchmark: the rows are in {path}", file=sys.stderr)
    return taken


def run(arguments: argparse.Namespace) -> int:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            taken = take_table(arguments, Path(scratch))
    except (WrongCall, OSError) as error:
        print(f"benchmark: {error}", file=sys.stderr)
        return 2 if isinstance(error, WrongCall | FileNotFoundError) else 1
    except KeyboardInterrupt:
        return 130
    print(rows.describe(taken))
    return int(any(row.status == "failed" for row in taken))
