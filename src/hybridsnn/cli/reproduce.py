"""`reproduce`."""

from __future__ import annotations

import json
from pathlib import Path

from hybridsnn.reproduce import EXPERIMENTS, reproduce
from hybridsnn.reproduce.lab import Lab
from hybridsnn.reproduce.results import markdown


def run(name: str | None, folder: Path, quick: bool, n_jobs: int | None, as_json: bool) -> None:
    """Run one experiment, or list them all."""
    if name is not None:
        rows = reproduce(name, Lab(folder, quick, n_jobs))
        print(json.dumps([row._asdict() for row in rows]) if as_json else markdown(rows))
    elif as_json:
        listed = [
            {"name": key, "covers": e.covers, "summary": e.summary}
            for key, e in EXPERIMENTS.items()
        ]
        print(json.dumps(listed))
    else:
        for key, entry in EXPERIMENTS.items():
            print(f"{key:<24}{', '.join(entry.covers):<25}{entry.summary}")
