"""A report's raw figures, in a form to commit: it says what was run, and names no path."""

import json
import re
from pathlib import Path

from kernels import DEFAULT
from session import Row, Session

TIMED_PARTS = ("models", "features", "further")
FIRST_KEYS = ("model", "changes", "options", "choices", "batch", "context", "step_us", "launch_us")
# The whole file has these, or they only serve the report.
LEFT_OUT = ("timing", "gpu", "device", "is_public_shape", "strategy", "feature", "problem")


def built_from(session: Session) -> Row:
    """tools/bundle writes the file."""
    file = session.shared_files / "commit.json"
    return dict(json.loads(file.read_text())) if file.exists() else {"commit": None, "dirty": None}


def driver_release() -> str | None:
    file = Path("/proc/driver/nvidia/version")
    found = file.exists() and re.search(r"\s(\d{3}(\.\d+)+)\s", file.read_text())
    return found[1] if found else None


def describe_machine(session: Session, rows: list[Row]) -> Row:
    if session.device == "virtual":
        gpu = next((row["gpu"] for row in rows if "gpu" in row), None)
        named = session.target[-1] if session.target else "h100"
        target = named if gpu == f"virtual {named}" else None
        return {"timing": "modelled", "gpu": gpu, "driver": None, "target": target}
    card = session.gpus().get(session.device, {})
    findings = {line["topic"]: line["message"] for line in session.examine().lines}
    driver = ", ".join(filter(None, [driver_release(), findings.get("driver")]))
    # Without a driver, the finding is the loader's message, which may name a path.
    machine = {"timing": "measured", "gpu": card.get("gpu"), "driver": driver if card else None}
    return machine | {"target": card.get("target")}


def name_of(part: str, row: Row, taken: set[str]) -> str:
    name = f"{row['model']}.{row.get('feature', row.get('strategy', DEFAULT))}"
    if part == "further" or name in taken:
        name += f".batch{row['batch']}.context{row['context']}"
    stem, repeats = name, 1
    while name in taken:
        repeats += 1
        name = f"{stem}.{repeats}"
    taken.add(name)
    return name


def figures_of(row: Row) -> Row:
    first = {key: row[key] for key in FIRST_KEYS if key in row}
    return first | {key: value for key, value in row.items() if key not in LEFT_OUT}


def collect(session: Session, parts: dict[str, list[Row]]) -> Row:
    """The time of a kernel with wrong results is left out, and so is a config of the user's."""
    timed = [(part, row) for part in TIMED_PARTS for row in parts.get(part, [])]
    sound = [(part, row) for part, row in timed if not row.keys() & {"problem", "skipped"}]
    taken: set[str] = set()
    content: Row = {"format": "mpk.measurements", "version": 1} | built_from(session)
    content |= describe_machine(session, [row for _, row in timed])
    has_tested = "self-test" in parts or session.device != "virtual"
    content["self_test_passed"] = session.self_test_passed() if has_tested else None
    content["probes"] = session.probed
    content["steps"] = [
        {"name": name_of(part, row, taken)} | figures_of(row)
        for part, row in sound
        if row.get("is_public_shape")
    ]
    content["networks"] = [figures_of(row) for _, row in sound if "network" in row]
    return content
