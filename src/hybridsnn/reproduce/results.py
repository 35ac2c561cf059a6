"""What an experiment gives: rows of published beside measured figures, and perhaps a picture."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    """One figure. `published` is None where the paper gives none, and `sd` for a single run."""

    name: str
    published: float | None
    measured: float
    sd: float | None
    runs: int
    unit: str = "%"


class Result(NamedTuple):
    """An experiment's outcome."""

    rows: list[Row]
    note: str = ""  # how the runs differ from the paper's
    figure: bytes | None = None  # PNG


def row(name: str, published: float | None, values: Iterable[float], unit: str = "%") -> Row:
    """Summarise one value for each run."""
    runs = [float(value) for value in values]
    sd = statistics.stdev(runs) if len(runs) > 1 else None
    return Row(name, published, statistics.fmean(runs), sd, len(runs), unit)


def markdown(rows: Sequence[Row]) -> str:
    """Return the rows as a table that also reads well in a terminal."""

    def number(value: float | None, unit: str) -> str:
        if value is None:
            return ""
        return (
            f"{value:.2f}" if unit == "%" else f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"
        )

    lines = [["Figure", "Published", "Measured", "SD", "Runs"]] + [
        [
            f"{r.name}, {r.unit}" if r.unit else r.name,
            *(number(value, r.unit) for value in (r.published, r.measured, r.sd)),
            str(r.runs),
        ]
        for r in rows
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    padded = (map(str.ljust, line, widths) for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)
