"""The papers' experiments, run through the public API, with published beside measured figures."""

from __future__ import annotations

import json
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hybridsnn import __version__
from hybridsnn.errors import InputError
from hybridsnn.files import write_atomically
from hybridsnn.reproduce import conv_trees, covdense, mostafa_trees, tempotron_trees
from hybridsnn.reproduce.lab import Lab
from hybridsnn.reproduce.results import Result, Row


class Experiment(NamedTuple):
    """A function that makes some of a paper's tables and figures."""

    run: Callable[[Lab], Result]
    covers: tuple[str, ...]  # each also works as its name

    @property
    def summary(self) -> str:
        """The first line of the function's docstring."""
        return (self.run.__doc__ or "").splitlines()[0]


EXPERIMENTS = {
    "score-enhancement": Experiment(mostafa_trees.score_enhancement, ("table-1",)),
    "m-hybrid-complex-pairs": Experiment(mostafa_trees.complex_pairs, ("table-2",)),
    "m-hybrid-simple-pairs": Experiment(mostafa_trees.simple_pairs, ("table-3",)),
    "m-hybrid-mnist": Experiment(mostafa_trees.ten_classes, ("table-4", "figure-6")),
    "c-hybrid-cifar10": Experiment(conv_trees.cifar10, ("table-5",)),
    "c-hybrid-reduced": Experiment(conv_trees.cifar10_reduced, ()),
    "energy": Experiment(mostafa_trees.energy, ("table-6", "table-7")),
    "m-hybrid-pruned": Experiment(mostafa_trees.pruned, ("table-8",)),
    "pools": Experiment(tempotron_trees.pools, ("figure-1",)),
    "warm-start": Experiment(tempotron_trees.warm_start, ("figure-2",)),
    "subtrees": Experiment(tempotron_trees.subtrees, ("figure-3",)),
    "t-hybrid-pairs": Experiment(tempotron_trees.against_adaboost, ("figure-4",)),
    "t-hybrid-mnist": Experiment(tempotron_trees.ten_classes, ("figure-5",)),
    "t-hybrid-pruned": Experiment(tempotron_trees.pruned, ("figure-9",)),
    "pair-screening": Experiment(tempotron_trees.screening, ()),
    "un-stdp": Experiment(covdense.un_stdp, ("xu-table-1",)),
    "covdense-noise": Experiment(covdense.noise, ("xu-table-2",)),
    "covdense-clean": Experiment(covdense.clean, ("xu-table-3", "xu-figure-7")),
    "covdense-pictures": Experiment(covdense.pictures, ()),
    "covdense-controls": Experiment(covdense.controls, ()),
    "covdense-defaults": Experiment(covdense.defaults, ()),
    "covdense-robust": Experiment(covdense.robust, ()),
}


def reproduce(name: str, lab: Lab) -> list[Row]:
    """Run an experiment, save its rows and figure in the lab's folder, and return the rows."""
    found = [key for key, entry in EXPERIMENTS.items() if name.lower() in (key, *entry.covers)]
    if not found:
        raise InputError(f"There is no experiment {name!r}. There are: {', '.join(EXPERIMENTS)}.")
    result, stem = EXPERIMENTS[found[0]].run(lab), found[0] + ("-quick" if lab.quick else "")
    saved = {
        "command": f"hybridsnn reproduce {found[0]}" + (" --quick" if lab.quick else ""),
        "version": __version__,
        "machine": _machine(),
        "note": lab.QUICK_NOTE if lab.quick else result.note,
        "rows": [row._asdict() for row in result.rows],
    }
    write_atomically(lab.folder / f"{stem}.json", json.dumps(saved, indent=1).encode() + b"\n")
    lab.say(f"{saved['note']} Saved in {lab.folder / stem}.json".lstrip())
    if result.figure:
        write_atomically(Path(lab.folder, f"{stem}.png"), result.figure)
        lab.say(f"The figure is in {lab.folder / stem}.png")
    return result.rows


def _machine() -> str:
    from joblib import cpu_count
    from llvmlite.binding import get_host_cpu_name

    system, torch = f"{platform.system()} {platform.machine()}", sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        system += f", {torch.cuda.get_device_name()}"
    return (
        f"{system}, {get_host_cpu_name()}, {cpu_count()} cores, Python {platform.python_version()}"
    )
