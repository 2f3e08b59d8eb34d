"""The result table shared by all suites."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass

HEADINGS = ("measure", "orchestrator", "peer", "peer's figure", "ratio", "target", "result")


@dataclass(frozen=True)
class Target:
    """A bound on a row's value: a multiple of `peer_value` if `relative`, otherwise in the row's unit."""

    bound: float
    relative: bool = True
    at_least: bool = False


@dataclass(frozen=True)
class Row:
    """One metric, with an optional peer value. A row without a target is informational."""

    metric: str
    unit: str
    value: float
    peer: str = ""
    peer_value: float = 0
    target: Target | None = None

    @property
    def is_target_missed(self) -> bool:
        if self.target is None:
            return False
        bound = self.target.bound * (self.peer_value if self.target.relative else 1)
        return self.value < bound if self.target.at_least else self.value > bound


def render_table(rows: Sequence[Row]) -> str:
    return render_markdown_table([HEADINGS, *map(_format_cells, rows)])


def render_markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Return a machine description followed by a column-aligned Markdown table. The first row is the header."""
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, tuple("-" * width for width in widths))
    lines = ["| " + " | ".join(map(str.ljust, cells, widths)) + " |" for cells in table]
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    return "\n".join([machine, "", *lines])


def _format_cells(row: Row) -> tuple[str, ...]:
    ratio = f"{row.value / row.peer_value:.2f}" if row.peer_value > 0 else ""
    peer_text = _format_value(row.peer_value, row.unit) if row.peer else ""
    target = result = ""
    if row.target:
        target = f"{'>=' if row.target.at_least else '<='} {row.target.bound:,g} " + (
            f"x {row.peer}" if row.target.relative else row.unit
        )
        result = "missed" if row.is_target_missed else "met"
    return row.metric, _format_value(row.value, row.unit), row.peer, peer_text, ratio, target, result


def _format_value(value: float, unit: str) -> str:
    if not unit:
        return f"{value:.3f}"
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.1f} {unit}"
