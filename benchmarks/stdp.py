"""Time the STDP layer beside Brian2 and BindsNET, on one core, and print ratios.

All sides show 784 pixels to 400 neurons for 350 ms, once each, and draw their own Poisson spikes.
With --delays, Brian2 instead trains with and without input delays, which our layer leaves out.
"""

from __future__ import annotations

import argparse
import json
import runpy
import sys
from pathlib import Path

import numpy as np
from harness import heading, row, run_pinned
from learners import microseconds

IMAGES = 3000


def time_ours(data: Path, neurons: int) -> dict[str, float]:
    from hybridsnn import recipe
    from hybridsnn.datasets import load_data
    from hybridsnn.growth.sources import Feed, Rows
    from hybridsnn.units import Task

    n = min(IMAGES, IMAGES * 1000 // neurons)
    (X, y), (X_test, _) = ((x[:n], labels[:n].astype(np.int64)) for x, labels in load_data(data))
    model = recipe("un-stdp", unit__neurons=neurons, unit__epochs=1, unit__tries=1, verbose=0)
    code, unit, rng = model.fit(X, y).model_.code, model.unit, np.random.default_rng(0)
    rows = Rows(code, code.prepare(X), np.arange(n), y, np.ones(n), 10)
    task, sample = Task(Feed(rows), y, 10, rows.weights, 0, 0, 0), X.reshape(n, -1)
    untrained = unit._untrained(task, sample, rng)
    return {
        "training": microseconds(lambda: unit._learn(task, untrained, sample, rng), n) / 1e3,
        "inference": microseconds(lambda: model.predict(X_test), n) / 1e3,
    }


def brian2_with_delays(script: Path, arguments: list[str]) -> None:
    """Run the peer's script with a delay from 0 to 10 ms on each input synapse."""
    import brian2

    connect = brian2.Synapses.connect

    def delayed(synapses: brian2.Synapses, *given: object, **named: object) -> None:
        connect(synapses, *given, **named)
        if "w" in synapses.variables:
            synapses.pre.delay.set_item(
                slice(None), "rand() * 10 * ms", namespace={"ms": brian2.ms}
            )

    brian2.Synapses.connect = delayed
    sys.argv, sys.path[0] = [str(script), *arguments], str(script.parent)
    runpy.run_path(str(script), run_name="__main__")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path("../shared/peers"))
    parser.add_argument("--data", type=Path, default=Path("../shared/data/mnist.npz"))
    parser.add_argument("--peer-python", default=sys.executable, help="has Brian2 and BindsNET")
    parser.add_argument("--delays", action="store_true")
    parser.add_argument("--ours", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--delayed", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args()
    script, common = args.peers / "stdp.py", ["--data", args.data, "--threads", 1]

    def ours(neurons: int, n_cores: int = 1) -> dict[str, float]:
        return run_pinned(
            [sys.executable, __file__, "--data", args.data, "--ours", neurons], n_cores
        )[0]

    if args.ours:
        print(json.dumps(time_ours(args.data, args.ours)))
    elif args.delayed:
        brian2_with_delays(script, args.delayed)
    elif args.delays:
        heading("Seed", "Accuracy without delays", "With them")
        for seed in range(3):
            options = ["--library", "brian2", "--neurons", 100, "--images", 4000, "--seed", seed]
            starts = [script], [__file__, "--peers", args.peers, "--delayed"]
            runs = [run_pinned([args.peer_python, *start, *options, *common]) for start in starts]
            row(seed, *(f"{100 * run[1]['accuracy']:.1f}" for run in runs))
    else:
        own = ours(400)
        heading("ms per image", "Training", "Inference")
        row("hybridsnn", *(f"{taken:.3f}" for taken in own.values()))
        for name, options in ("brian2", ["--images", IMAGES]), ("bindsnet", ["--batch", 32]):
            runs = run_pinned([args.peer_python, script, "--library", name, *options, *common])
            pairs = zip((run["ms_per_image"] for run in runs), own.values(), strict=True)
            row(name, *(f"{theirs:.2f} ({theirs / taken:.0f}x)" for theirs, taken in pairs))
        row("hybridsnn on two cores", "", f"{ours(400, 2)['inference']:.3f}")
        for neurons in 100, 1000, 4000:
            row(f"{neurons:,} neurons", *(f"{taken:.3f}" for taken in ours(neurons).values()))


if __name__ == "__main__":
    main()
