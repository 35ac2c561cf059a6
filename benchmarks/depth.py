"""A task that needs depth: the sum of two MNIST digits, shrunk and set side by side.

The default tree goes first. Flat growth then gets the tree's operations, and three ways to spend
them. Pairs for scoring are made of other images than those for training.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from harness import heading, row

from hybridsnn import HybridSNNClassifier
from hybridsnn.units import FirstSpike

FLAT: dict[str, dict[str, Any]] = {
    "flat": {},
    "flat, no early exit": {"early_exit": False},
    "flat, 400 neurons a node": {"unit": FirstSpike(neurons=400)},
}


def pairs(images: np.ndarray, labels: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    small = images.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4)).astype(np.uint8)
    left, right = np.random.default_rng(0).integers(len(labels), size=(2, n_rows))
    return np.dstack([small[left], small[right]]), labels[left] + labels[right]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="../shared/data/mnist.npz")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    with np.load(args.data) as data:
        train = pairs(data["x_train"], data["y_train"], 20_000)
        test = pairs(data["x_test"], data["y_test"], 10_000)

    def measure(seed: int, **settings: Any) -> tuple[float, float, int]:
        model = HybridSNNClassifier(random_state=seed, verbose=0, **settings).fit(*train)
        return 100 * model.score(*test), model.cost(test[0]).ops, model.tree_.depth

    def show(name: str, runs: list[tuple[float, float, int]]) -> None:
        accuracy, ops, depth = np.mean(runs, axis=0)
        row(name, f"{accuracy:.2f}", f"{ops:,.0f}", f"{depth:.1f}")

    heading("", "Accuracy, %", "Operations", "Depth")
    trees = [measure(seed) for seed in range(args.seeds)]
    show("tree", trees)
    budget = round(np.mean(trees, axis=0)[1])
    for name, settings in FLAT.items():
        settings = settings | {"topology": "flat", "max_ops": budget}
        show(name, [measure(seed, **settings) for seed in range(args.seeds)])


if __name__ == "__main__":
    main()
