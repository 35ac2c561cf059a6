"""Setting rows aside for validation."""

from __future__ import annotations

import numpy as np

from hybridsnn.arrays import I64, Array

FEWEST_VALIDATION_ROWS = 12


def validation_size(n_rows: int, fraction: float | str) -> int:
    """Return the number of rows to set aside. "auto" is 15%, but 5,000 rows or 2% is plenty."""
    if isinstance(fraction, str):
        return round(min(0.15 * n_rows, max(5000, 0.02 * n_rows)))
    return round(fraction * n_rows)


def split_rows(
    rows: I64, labels: I64, groups: Array | None, size: int, rng: np.random.Generator
) -> tuple[I64, I64]:
    """Divide `rows` into training rows and about `size` validation rows.

    Every class keeps a training row, and no group is divided. If too few rows can be spared to say
    anything, none are.
    """
    shuffled = rng.permutation(rows)
    if groups is None:
        held = _by_class(shuffled, labels[shuffled], size)
    else:
        held = _by_group(shuffled, labels[shuffled], groups[shuffled], size, rng)
    if len(held) < FEWEST_VALIDATION_ROWS:
        return rows, rows[:0]
    return np.setdiff1d(rows, held, assume_unique=True), np.sort(held)


def _by_class(rows: I64, labels: I64, size: int) -> I64:
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    ranks = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    # Rounding the running total lets small classes take turns to give a row.
    shares = np.diff(np.round(np.cumsum(counts) * size / len(rows)), prepend=0)
    quotas = np.minimum(shares, counts - 1)
    held: I64 = rows[order[ranks < np.repeat(quotas, counts)]]
    return held


def _by_group(rows: I64, labels: I64, groups: Array, size: int, rng: np.random.Generator) -> I64:
    _, group_of, sizes = np.unique(
        groups.astype(str) if groups.dtype == object else groups,
        return_inverse=True,
        return_counts=True,
    )
    order, ends = np.argsort(group_of, kind="stable"), np.cumsum(sizes)
    left = np.bincount(labels)
    present = left > 0
    held, n_held = np.zeros(len(sizes), np.bool_), 0
    for group in rng.permutation(len(sizes)):
        members = labels[order[ends[group] - sizes[group] : ends[group]]]
        without = left - np.bincount(members, minlength=len(left))
        if without[present].all() and 2 * (n_held + len(members)) <= max(len(rows), 2 * size):
            held[group], left, n_held = True, without, n_held + len(members)
        if n_held >= size:
            break
    chosen: I64 = rows[held[group_of]]
    return chosen
