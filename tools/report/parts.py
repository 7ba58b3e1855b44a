"""The parts of a report that need only mpkc. Each yields its rows as it gets them."""

import array
import json
import math
from collections.abc import Iterator
from pathlib import Path

from kernels import DEFAULT, STRATEGIES, Kernels
from session import Case, Row, Session

AGREEMENT_TOKENS = 4
# A tensor core adds in another order than the CPU does, and its sums then round otherwise.
AGREEMENT_BOUNDS = {"default": 0.01, "precise": 1e-4}
BENCH_SECONDS = 40


def self_test(session: Session, _: Kernels) -> Iterator[Row]:
    outcome = session.mpkc("doctor", "--device", session.device, seconds=120)
    for line in outcome.lines:
        yield line if line.get("passed", True) else line | {"problem": line["message"]}
    if outcome.problem and all(line.get("passed", True) for line in outcome.lines):
        yield {"problem": outcome.problem}


def read_floats(npy_file: Path) -> list[float]:
    """NumPy may not be installed."""
    content = npy_file.read_bytes()
    return array.array("f", content[content.index(b"\n", 10) + 1 :]).tolist()


def compare_runs(session: Session, checkpoint: Path, kernel: Path) -> Row:
    """Rows are compared for as long as both runs had the same tokens before them."""
    prompt = json.loads((checkpoint / "expected.json").read_text())["prompt"]
    logits_file = session.scratch / "logits.npy"
    run = ["run", kernel, "--weights", checkpoint, "--ids", ",".join(map(str, prompt))]
    run += ["-n", AGREEMENT_TOKENS, "--ignore-eos", "--logits", logits_file]
    tokens, logits = [], []
    for device in (session.device, "virtual"):
        outcome = session.mpkc(*run, "--device", device)
        if outcome.problem:
            return {"problem": outcome.problem}
        tokens.append(outcome.lines[0]["tokens"])
        logits.append(read_floats(logits_file))
    rows = sum(tokens[0][:row] == tokens[1][:row] for row in range(AGREEMENT_TOKENS))
    card, virtual = (values[: len(values) // AGREEMENT_TOKENS * rows] for values in logits)
    error = math.dist(card, virtual) / math.hypot(*card)
    bound = AGREEMENT_BOUNDS[checkpoint.parent.name]
    row = {"same_tokens": tokens[0] == tokens[1], "error": error, "bound": bound}
    return row if error <= bound else row | {"problem": "the logits are too far apart"}


def virtual_against_card(session: Session, kernels: Kernels) -> Iterator[Row]:
    checkpoints = sorted(session.shared_files.glob("selftest/*/*"))
    for checkpoint, future in [(path, kernels.for_self_test(path)) for path in checkpoints]:
        kernel = future.result()
        yield {"case": checkpoint.name, "device": session.device} | (
            {"problem": kernel}
            if isinstance(kernel, str)
            else compare_runs(session, checkpoint, kernel)
        )


def probes(session: Session, _: Kernels) -> Iterator[Row]:
    target_file = session.output / "target.json"
    command = ["doctor", "--probe", target_file, "--device", session.device]
    modelled = session.target if session.device == "virtual" else []
    outcome = session.mpkc(*command, *modelled, seconds=90)
    yield from outcome.lines
    if outcome.problem:
        # Unlike the models, the probes cannot be prebuilt.
        yield {"skipped" if "MPKC_NVRTC" in outcome.problem else "problem": outcome.problem}
    else:
        target = json.loads(target_file.read_text())
        session.gigabytes_per_second = target["dram_bandwidth_achievable_gb_per_s"]


def bench(
    session: Session, kernels: Kernels, case: Case, strategy: str, *options: str, seconds: float
) -> Row:
    row: Row = case.describe() | {"strategy": strategy}
    kernel = kernels.get(case, strategy)
    if isinstance(kernel, str):
        return row | {"problem": kernel}
    workload = ["--batch", case.batch, "--context", case.context]
    row |= session.mpkc("bench", kernel, *workload, *options, seconds=seconds).merged()
    if "floor_bytes" in row and row["floor_us"] is None and session.gigabytes_per_second:
        row["floor_us"] = row["floor_bytes"] / session.gigabytes_per_second / 1e3
    return row


def bench_each(session: Session, kernels: Kernels, cases: list[Case]) -> Iterator[Row]:
    options = ["--baseline", "--device", session.device, *session.target]
    for strategy in [DEFAULT, *STRATEGIES]:
        for case in cases:
            yield bench(session, kernels, case, strategy, *options, seconds=BENCH_SECONDS)


def models(session: Session, kernels: Kernels) -> Iterator[Row]:
    return bench_each(session, kernels, session.cases)


def further_workloads(session: Session, kernels: Kernels) -> Iterator[Row]:
    return bench_each(session, kernels, session.further_cases)


def model_last_case(session: Session, kernels: Kernels) -> Row:
    """What the timed virtual GPU makes of a kernel that the card has run. It needs only a core."""
    options = ["--device", "virtual", *session.target]
    return bench(session, kernels, session.cases[-1], DEFAULT, *options, seconds=math.inf)
