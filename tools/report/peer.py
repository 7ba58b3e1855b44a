"""transformers with a static cache, under torch.compile and CUDA graphs, on random weights."""

import importlib.util
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from session import Case, Row, Session

WORKER = Path(__file__).with_name("torch_worker.py")
# What is kept back for the turns at being timed.
TIMING_SECONDS = 25


def run_worker(session: Session, case: Case, job: str) -> Row:
    device = "cpu" if session.device == "virtual" else session.device
    seconds = session.seconds_left()
    command: list[object] = [sys.executable, WORKER, job, case.config, "--context", case.context]
    command += ["--device", device, "--lock", session.scratch / "gpu.lock"]
    command += ["--seconds", max(1, int(seconds - TIMING_SECONDS))]
    if job == "logits":
        command += ["--checkpoint", session.scratch / f"{case.config.stem}-{case.context}"]
        command += ["--mpkc-run", session.program, "run", case.config, "--device", session.device]
    return case.describe() | {"job": job, "device": device} | session.run(command, seconds).merged()


def compare_with_pytorch(session: Session) -> Iterator[Row]:
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers")):
        yield {"skipped": f"{sys.executable} has no torch and transformers"}
        return
    jobs = [(case, job) for job in ("logits", "time") for case in session.cases]
    with ThreadPoolExecutor(len(jobs)) as pool:
        yield from pool.map(lambda job: run_worker(session, *job), jobs)
