"""What the parts of a report share: the programs that they run, and the time that is left."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Case:
    config: Path
    context: int
    batch: int = 1

    def describe(self) -> Row:
        return {"model": self.config.stem, "context": self.context, "batch": self.batch}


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
    cases: list[Case]
    output: Path
    scratch: Path
    deadline: float

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, command: list[object], seconds: float) -> Outcome:
        seconds = min(seconds, self.seconds_left())
        if seconds <= 0:
            return Outcome([], "no time was left")
        # mpkc looks there for the NVRTC that PyTorch brings.
        environment = {"VIRTUAL_ENV": sys.prefix} | dict(os.environ)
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
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                status = -signal.SIGALRM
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

    def mpkc(self, *arguments: object, seconds: float = 60) -> Outcome:
        return self.run([self.program, *arguments, "--json"], seconds)
