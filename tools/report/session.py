"""What the parts of a report share: the programs that they run, and the time that is left."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, Any]

DOCTOR_SECONDS = 120


@dataclass(frozen=True)
class Case:
    config: Path
    context: int
    batch: int = 1
    # The keys of the config that differ, and flags for compiling.
    changes: Row = field(default_factory=dict)
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.config.parent.name if self.config.stem == "config" else self.config.stem

    def describe(self) -> Row:
        return {"model": self.name, "context": self.context, "batch": self.batch}


@dataclass
class Outcome:
    """The objects that a program printed, even if it then failed."""

    lines: list[Row]
    problem: str | None

    def merged(self) -> Row:
        row = {key: value for line in self.lines for key, value in line.items()}
        return row | {"problem": self.problem} if self.problem else row


@dataclass
class Session:
    program: Path
    device: str
    # What to compile for and to model, as arguments of mpkc. Empty for the default.
    target: list[str]
    cases: list[Case]
    further_cases: list[Case]
    features: list[str]
    # Whether the features' shapes are cut down, for a rehearsal.
    is_small: bool
    has_self_test: bool
    output: Path
    scratch: Path
    deadline: float
    # The target file that the probes wrote.
    probed: Row | None = None
    _examined: Outcome | None = None

    @property
    def shared_files(self) -> Path:
        return self.program.parents[1] / "share/mpkc"

    @property
    def shapes(self) -> Path:
        return self.shared_files / "shapes"

    def examine(self) -> Outcome:
        """What `mpkc doctor` finds. Where it only has to name the GPUs, it compiles nothing."""
        if self._examined is None:
            variables = {} if self.has_self_test else {"MPKC_NVRTC": os.devnull}
            command: list[object] = [self.program, "doctor", "--device", self.device, "--json"]
            self._examined = self.run(command, DOCTOR_SECONDS, variables)
        return self._examined

    def gpus(self) -> dict[str, Row]:
        return {line["topic"]: line for line in self.examine().lines if "gpu" in line}

    def self_test_passed(self) -> bool | None:
        """None if it had no GPU or no kernel to try."""
        outcome = self.examine()
        if not outcome.problem:
            return True
        failures = [line["message"] for line in outcome.lines if not line.get("passed", True)]
        if failures:
            return None if all("nothing could be compiled" in text for text in failures) else False
        return False if self.gpus() else None

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(
        self, command: list[object], seconds: float, variables: dict[str, str] | None = None
    ) -> Outcome:
        if self.seconds_left() <= 0:
            return Outcome([], "no time was left")
        # A limit is there to cut short a card that hangs. The virtual GPU is merely slow.
        if self.device == "virtual":
            seconds = self.seconds_left()
        # mpkc looks there for the NVRTC that PyTorch brings.
        environment = {"VIRTUAL_ENV": sys.prefix} | dict(os.environ) | (variables or {})
        # Files, since a pipe would stay open for as long as any of the program's children lives.
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
            process = subprocess.Popen(
                [str(word) for word in command],
                stdout=output,
                stderr=messages,
                env=environment,
                start_new_session=True,
            )
            try:
                status = self._wait(process, time.monotonic() + seconds)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            output.seek(0)
            messages.seek(0)
            lines = [json.loads(line) for line in output if line[0] + line[-2:] == "{}\n"]
            if status == -signal.SIGALRM:
                return Outcome(lines, "it ran out of time")
            problem = messages.read().strip()[-3000:] or f"it ended with status {status}"
            return Outcome(lines, problem if status != 0 else None)

    def _wait(self, process: subprocess.Popen[bytes], end: float) -> int:
        """The deadline may be brought forward meanwhile, to stop what runs in the background."""
        while time.monotonic() < min(end, self.deadline):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
        return -signal.SIGALRM

    def mpkc(self, *arguments: object, seconds: float = 60) -> Outcome:
        return self.run([self.program, *arguments, "--json"], seconds)
