"""The table's rows, as text and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Row:
    feature: str
    shape: str
    target: str
    interface: str
    sizes: Mapping[str, int]
    # Or "skipped" or "failed", with a reason.
    status: str = "timed"
    reason: str = ""
    # "measured" or "modelled". The host's times are always measured.
    timing: str = ""
    # What is known of a modelled time's error.
    model_error: str = ""
    borrowed_from: str | None = None
    borrowed_figures: Sequence[str] = ()
    time_us: float | None = None
    floor_us: float | None = None
    host_us: Mapping[str, float] = field(default_factory=dict)
    # What taking this row cost.
    took_seconds: float = 0

    @property
    def distance(self) -> float | None:
        """A card whose rates are not known has no floor."""
        return self.time_us / self.floor_us if self.time_us and self.floor_us else None

    @property
    def name(self) -> str:
        return f"{self.feature} {self.shape} {self.target} {self.interface}"


def worst_first(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-(row.distance or 0), row.name))


def save(rows: Iterable[Row], about: Mapping[str, object], path: Path) -> None:
    """The file is whole at all times."""
    listed = [asdict(row) | {"distance": row.distance} for row in worst_first(rows)]
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps({**about, "rows": listed}, indent=1) + "\n")
    partial.replace(path)


def duration(microseconds: float) -> str:
    if microseconds < 1e4:
        return f"{microseconds:.1f} us"
    return f"{microseconds / 1e3:.0f} ms"


def cells_of(row: Row) -> list[str]:
    return [
        f"{row.distance:.2f}" if row.distance else "unknown",
        row.feature,
        row.shape,
        row.target,
        row.interface,
        f"{row.time_us:,.1f} ({row.timing})",
        f"{row.floor_us:,.1f}" if row.floor_us else "unknown",
        ", ".join(f"{call} {duration(time)}" for call, time in row.host_us.items()),
    ]


def aligned(lines: Sequence[Sequence[str]], numbers: set[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column in numbers else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]


def with_reasons(rows: Iterable[Row]) -> list[str]:
    groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.feature, row.reason].append(row)

    def among(group: list[Row], key: str) -> str:
        return ", ".join(sorted({getattr(row, key) for row in group}))

    return [
        f"  {feature} ({among(group, 'shape')}) on {among(group, 'target')} through "
        f"{among(group, 'interface')}: {reason}"
        for (feature, reason), group in sorted(groups.items())
    ]


def describe(rows: Sequence[Row]) -> str:
    head = ["x floor", "feature", "shape", "target", "interface", "device, us", "floor, us"]
    timed = [cells_of(row) for row in worst_first(rows) if row.status == "timed"]
    lines = aligned([[*head, "host, for each call (measured)"], *timed], numbers={0, 5, 6})
    for status in ("skipped", "failed"):
        if untimed := [row for row in rows if row.status == status]:
            lines += ["", f"{status.capitalize()}: {len(untimed)}", *with_reasons(untimed)]
    for error in sorted({row.model_error for row in rows} - {""}):
        lines += ["", error]
    for target, row in sorted({row.target: row for row in rows if row.borrowed_from}.items()):
        lines += [f"{target} borrows from {row.borrowed_from}: {', '.join(row.borrowed_figures)}."]
    return "\n".join(lines)
