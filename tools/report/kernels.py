"""The kernels that a report runs: compiled in the background, or else prebuilt in the bundle."""

import functools
import threading
from concurrent.futures import Executor, Future
from pathlib import Path

from session import Case, Session

DEFAULT = "default"
# Each is a tuning file, named for the way of loading weights that it chooses.
STRATEGIES = {path.stem: path for path in sorted(Path(__file__).parent.glob("strategies/*.json"))}
COMPILE_SECONDS = 120


class Kernels:
    def __init__(self, session: Session, pool: Executor) -> None:
        self.session = session
        self.pool = pool
        self.started: dict[tuple[Path, str], Future[Path | str]] = {}
        self.lock = threading.Lock()

    def start(self, case: Case, strategy: str) -> Future[Path | str]:
        key = (case.config, strategy)
        tuning = [] if strategy == DEFAULT else ["--tuning", str(STRATEGIES[strategy])]
        prebuilt = self.session.shared_files / "shapes" / f"{case.name}.{strategy}"
        with self.lock:
            if key not in self.started:
                file = self.session.scratch / f"{len(self.started)}.mpk"
                build = functools.partial(self._build, case.config, tuning, prebuilt, file)
                self.started[key] = self.pool.submit(build)
        return self.started[key]

    def get(self, case: Case, strategy: str) -> Path | str:
        """An artifact, or why there is none."""
        return self.start(case, strategy).result()

    def for_self_test(self, checkpoint: Path) -> Future[Path | str]:
        options = ["--precise"] if checkpoint.parent.name == "precise" else []
        output = self.session.scratch / f"{checkpoint.name}.mpk"
        return self.pool.submit(self._build, checkpoint, options, checkpoint, output)

    def _build(self, model: Path, options: list[str], prebuilt: Path, output: Path) -> Path | str:
        command = ["compile", model, *options, *self.session.target, "-o", output]
        problem = self.session.mpkc(*command, seconds=COMPILE_SECONDS).problem
        if not problem:
            return output
        fallback = prebuilt / f"{self._prebuilt_target}.mpk"
        return fallback if fallback.exists() else problem

    @functools.cached_property
    def _prebuilt_target(self) -> str | None:
        """The most demanding of the bundle's targets whose kernel runs on this GPU."""
        checkpoint = self.session.shared_files / "selftest/default/llama"

        def demands(artifact: Path) -> tuple[int, int]:
            facts = self.session.mpkc("inspect", artifact).merged()
            return int(facts.get("arch", "sm_0").removeprefix("sm_")), facts.get("workers", 0)

        for artifact in sorted(checkpoint.glob("*.mpk"), key=demands, reverse=True):
            run = ["run", artifact, "--weights", checkpoint, "--ids", 1, "-n", 1]
            if not self.session.mpkc(*run, "--device", self.session.device).problem:
                return artifact.stem
        return None
