"""Measure what each part of the default recipe contributes on MNIST, by switching it off."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from harness import heading, mean, ours, row

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no pool": {"pool_size": 1},
    "flat": {"topology": "flat"},
    "no sample weights": {"boosting": {"focus": 0}},
    "no pruning": {"unit": {"prune": False}},
    "no early exit": {"early_exit": False},
    "no augmentation": {"augment": False},
    "no local fields": {"unit": {"field": 1.0}},
    "one node": {"max_rounds": 1},
}
COLUMNS = {"accuracy": ".2f", "log_loss": ".4f", "ops": ",.0f", "nodes": ".1f", "depth": ".1f"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="../shared/data/mnist.npz")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS)
    args = parser.parse_args()
    heading("", "Accuracy, %", "Log loss", "Operations", "Nodes", "Depth")
    for name in args.only:
        runs = [
            ours(args.data, args.cores, random_state=seed, **VARIANTS[name])
            for seed in range(args.seeds)
        ]
        row(name, *(format(mean(runs, key), form) for key, form in COLUMNS.items()))


if __name__ == "__main__":
    main()
