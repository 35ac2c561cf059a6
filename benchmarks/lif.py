"""Time the training of a recurrent LIF layer beside snnTorch and SpikingJelly, on one core.

The task has 700 inputs that spike in 5% of 100 steps, 256 neurons and 20 classes. The peers take
all steps' input in one product, and run at the batch size and precision that suit them best.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
import time
from functools import partial

import numpy as np
from harness import heading, row, run_pinned
from learners import microseconds

INPUTS, NEURONS, STEPS, CLASSES, ACTIVITY = 700, 256, 100, 20, 0.05


def task(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, inputs, steps) of spikes, and labels."""
    rng = np.random.default_rng(0)
    spikes = rng.random((n_rows, INPUTS, STEPS), np.float32) < ACTIVITY
    return spikes, rng.integers(CLASSES, size=n_rows)


def time_peer(library: str) -> dict[str, float]:
    import snntorch
    import torch
    from spikingjelly.activation_based import functional, surrogate

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    sizes = (INPUTS, NEURONS), (NEURONS, NEURONS), (NEURONS, CLASSES)
    feed, loop, readout = layers = torch.nn.ModuleList(torch.nn.Linear(*size) for size in sizes)
    leaky = snntorch.Leaky(0.9, learn_beta=True, reset_mechanism="zero", reset_delay=False)
    optimiser = torch.optim.Adam([*layers.parameters(), *leaky.parameters()], fused=True)
    jelly = partial(
        functional.lif_step,
        tau=10.0,
        decay_input=False,
        v_threshold=1.0,
        v_reset=0.0,
        surrogate_function=surrogate.ATan(),
        detach_reset=True,
    )

    def advance(current: torch.Tensor, spikes: torch.Tensor, v: torch.Tensor) -> tuple:
        return (leaky if library == "snntorch" else jelly)(current + loop(spikes), v)

    def step(x: torch.Tensor, y: torch.Tensor, bfloat16: bool, cell: object) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            currents, trains = feed(x), []
            spikes = v = torch.zeros_like(currents[0])
            for current in currents.unbind():
                spikes, v = cell(current, spikes, v)
                trains.append(spikes)
            loss = torch.nn.functional.cross_entropy(readout(torch.stack(trains).mean(0)), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    figures = {}
    cases = [(*case, False) for case in itertools.product((64, 256), (False, True))]
    for batch, bfloat16, compiled in [*cases, (256, True, True)]:
        x, y = task(batch)
        x = torch.tensor(
            x.transpose(2, 0, 1).copy(), dtype=torch.bfloat16 if bfloat16 else torch.float32
        )
        cell = torch.compile(advance, dynamic=False) if compiled else advance
        name = f"batch {batch}" + ", bfloat16" * bfloat16 + ", compiled" * compiled
        figures[name] = microseconds(partial(step, x, torch.tensor(y), bfloat16, cell), batch)
    return figures


def time_ours() -> dict[str, float]:
    """Time a whole fit, with its checks, encoding and scoring."""
    from hybridsnn import HybridSNNClassifier
    from hybridsnn.units import LIF

    (X, y), epochs = task(1024), 20
    model = HybridSNNClassifier(
        LIF(NEURONS, epochs=1, batch=64), max_rounds=1, validation_fraction=0, n_jobs=1, verbose=0
    )
    model.fit(X[:64], y[:64]).set_params(unit__epochs=epochs)
    began = time.perf_counter()
    model.fit(X, y)
    return {"batch 64, a whole fit": 1e6 * (time.perf_counter() - began) / epochs / len(X)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has both peers")
    parser.add_argument("--side", choices=("hybridsnn", "snntorch", "spikingjelly"))
    args = parser.parse_args()
    if args.side:
        print(json.dumps(time_ours() if args.side == "hybridsnn" else time_peer(args.side)))
        return
    heading("Training", "Its best setting", "µs per row")
    for side in "hybridsnn", "snntorch", "spikingjelly":
        python = sys.executable if side == "hybridsnn" else args.peer_python
        (figures,) = run_pinned([python, __file__, "--side", side])
        best = min(figures, key=figures.get)
        row(side, best, f"{figures[best]:,.0f}")


if __name__ == "__main__":
    main()
