"""Running each measurement in a new process, on chosen cores, and printing tables."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def run_pinned(command: Sequence[object], n_cores: int = 1, **variables: str) -> list[Record]:
    """Run a command on the last `n_cores` cores, and return the JSON lines that it prints."""
    cores = sorted(os.sched_getaffinity(0))[-n_cores:]
    # These two can hold OpenBLAS to an older processor's kernels, which would flatter us.
    inherited = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    result = subprocess.run(
        [str(word) for word in command],
        env=inherited | {"OMP_NUM_THREADS": str(n_cores)} | variables,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        sys.exit(f"{' '.join(result.args)} failed:\n{result.stderr}")
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]


def ours(data: Path, n_cores: int = 1, cache: str | None = None, **job: Any) -> Record:
    """Run `worker.measure` with the arguments in `job`."""
    command = [sys.executable, Path(__file__).with_name("worker.py"), data, json.dumps(job)]
    return run_pinned(command, n_cores, **({"NUMBA_CACHE_DIR": cache} if cache else {}))[0]


def mean(records: Sequence[Record], key: str) -> float:
    """Return the mean of one field."""
    return sum(record[key] for record in records) / len(records)


def least_budget(passes: Callable[[float], bool], start: float, most: float = 30) -> float:
    """Return the least budget that passes, on a ladder with steps of 26% through `start`."""
    step, budget = 2 ** (1 / 3), start
    if passes(budget):
        while passes(budget / step):
            budget /= step
        return budget
    while budget < most:
        budget *= step
        if passes(budget):
            return budget
    return float("inf")


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))
