"""Times one case through each of its interfaces."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import jobs
from benchmarks.cases import Case, obstacle
from benchmarks.features import FEATURES
from benchmarks.machine import Answer, CallFailed, Machine
from benchmarks.rows import Row
from benchmarks.shapes import FAMILIES, build_model
from benchmarks.weights import write_weights

BAD_INPUT = 2

Result = TypeVar("Result")


def once(method: Callable[["Subject"], Result]) -> Callable[["Subject"], Result]:
    """Unlike cached_property, it also remembers a failure, and takes no lock that cases share."""

    def remembered(subject: "Subject") -> Result:
        outcome: Future[Result] = subject.outcomes.setdefault(method, Future())
        if not outcome.done():
            try:
                outcome.set_result(method(subject))
            except CallFailed as error:
                outcome.set_exception(error)
        return outcome.result()

    return remembered


class Subject:
    """A case's model, compiled in a folder of its own."""

    def __init__(self, case: Case, machine: Machine, folder: Path) -> None:
        self.feature = FEATURES[case.feature]
        self.machine = machine
        self.folder = folder
        self.source = folder / "model.json"
        self.artifact = folder / "model.mpk"
        self.source.write_text(json.dumps(build_model(self.feature, case.sizes)))
        self.outcomes: dict[object, Future[Any]] = {}
        self.options = self.feature.options.split()
        if self.feature.gpus > 1:
            self.options += ["--tensor-parallel", str(self.feature.gpus)]

    @once
    def refusal(self) -> str:
        """Why the compiler does not take the model. If it does, this leaves the artifact."""
        try:
            self.machine.mpkc("compile", self.source, *self.options, "-o", self.artifact, "--json")
        except CallFailed as error:
            if error.status != BAD_INPUT:
                raise
            return str(error)
        return ""

    @once
    def bench(self) -> Answer:
        feature = self.feature
        arguments = ["--device", "virtual" if self.machine.is_modelled else "cuda", "--json"]
        if not FAMILIES[feature.family].is_network:
            # The other interfaces run every layer too.
            arguments += [
                f"--batch={feature.batch}",
                f"--context={feature.context}",
                "--all-layers",
            ]
        arguments += ["--prefill"] * feature.is_prompt
        arguments += [f"--{key.replace('_', '-')}={to}" for key, to in feature.sampling.items()]
        return self.machine.mpkc("bench", self.source, *self.options, *arguments)

    @once
    def weights(self) -> Path:
        graph = self.machine.mpkc("compile", self.source, "--emit", "graph-json", "-o", "-")
        write_weights(graph.facts["weights"], self.folder / "model.safetensors")
        return self.folder / "model.safetensors"

    @once
    def work(self) -> jobs.Work:
        module = self.machine.mpkc("inspect", self.artifact, "--json").facts
        return jobs.Work(self.feature, module, self.machine.is_modelled)

    def run_client(self, interface: str, expected_us: float) -> Any:
        job = jobs.job_of(self.work(), interface, expected_us)
        job |= {"artifact": str(self.artifact), "weights": str(self.weights())}
        (self.folder / "job.json").write_text(json.dumps(job))
        return self.machine.client(interface, self.folder / "job.json").facts


def cold_floor(facts: dict[str, Any], machine: Machine) -> float | None:
    """The command lets L2 keep part of a step, but the whole model would gain nothing from that."""
    if facts["floor_us"] is None:
        return None
    return float(max(facts["floor_us"], facts["floor_bytes"] / machine.gigabytes_per_second / 1e3))


def time_row(subject: Subject, row: Row) -> Row:
    if subject.refusal():
        return replace(row, status="skipped", reason=subject.refusal())
    facts, is_prompt = subject.bench().facts, subject.feature.is_prompt
    time_us = facts["prefill_us" if is_prompt else "step_us"]
    host_us = {"mpkc bench": subject.bench().main_thread_us}
    if row.interface != "command":
        answer = subject.run_client(row.interface, time_us)
        time_us = jobs.device_time(subject.work(), row.interface, answer)
        host_us = jobs.host_times(answer)
    return replace(
        row,
        timing=facts["timing"],
        model_error=facts.get("model_error", ""),
        borrowed_from=facts.get("borrowed_from"),
        borrowed_figures=facts.get("borrowed_figures", ()),
        time_us=time_us,
        floor_us=facts["prefill_floor_us"] if is_prompt else cold_floor(facts, subject.machine),
        host_us=host_us,
    )


def time_case(case: Case, machine: Machine, scratch: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        subject = Subject(case, machine, Path(folder))
        for interface in case.interfaces:
            row = Row(case.feature, case.shape, case.target, interface, case.sizes)
            if reason := obstacle(case.feature, machine, interface):
                yield replace(row, status="skipped", reason=reason)
                continue
            start = time.monotonic()
            try:
                row = time_row(subject, row)
            # Nothing that goes wrong in one row may cost the hours of the others.
            except Exception as error:
                reason = str(error) if isinstance(error, CallFailed) else repr(error)
                row = replace(row, status="failed", reason=reason)
            yield replace(row, took_seconds=time.monotonic() - start)
