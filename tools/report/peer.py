"""transformers with a static cache, under torch.compile and CUDA graphs, on random weights."""

import importlib.util
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kernels import DEFAULT, Kernels
from session import Case, Row, Session

# In a folder of its own, or our modules would hide those that transformers imports, like `kernels`.
WORKER = Path(__file__).parent / "pytorch/worker.py"
# What is kept back for the turns at being timed.
TIMING_SECONDS = 25


def run_worker(session: Session, kernels: Kernels, case: Case, job: str) -> Row:
    device = "cpu" if session.device == "virtual" else session.device
    row = case.describe() | {"job": job, "device": device}
    seconds = session.seconds_left()
    command: list[object] = [sys.executable, WORKER, job, case.config, "--context", case.context]
    command += ["--device", device, "--lock", session.scratch / "gpu.lock"]
    command += ["--seconds", max(1, int(seconds - TIMING_SECONDS))]
    if job == "logits":
        kernel = kernels.get(case, DEFAULT)
        if isinstance(kernel, str):
            return row | {"problem": kernel}
        command += ["--checkpoint", session.scratch / f"{case.name}-{case.context}"]
        command += ["--mpkc-run", session.program, "run", kernel, "--device", session.device]
    return row | session.run(command, seconds).merged()


def fits_at_once(session: Session, kernels: Kernels) -> bool:
    """Two processes and mpkc hold each model, and a fourth copy's room is left for working in."""
    if session.device == "virtual":
        return True
    ask = "import json, sys, torch; "
    ask += "print(json.dumps({'free': torch.cuda.mem_get_info(sys.argv[1])[0]}))"
    free = session.run([sys.executable, "-c", ask, session.device], 60).merged().get("free", 0)
    needed = 0
    for case in session.cases:
        facts = session.mpkc("inspect", kernels.get(case, DEFAULT)).merged()
        needed += 4 * facts.get("weight_bytes", 0)
    return bool(needed <= free)


def compare_with_pytorch(session: Session, kernels: Kernels) -> Iterator[Row]:
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers")):
        yield {"skipped": f"{sys.executable} has no torch and transformers"}
        return
    jobs = [(case, job) for job in ("logits", "time") for case in session.cases]
    with ThreadPoolExecutor(len(jobs) if fits_at_once(session, kernels) else 1) as pool:
        yield from pool.map(lambda job: run_worker(session, kernels, *job), jobs)
