"""Time the paper's two learners beside PyTorch versions of them, on one core, and print ratios.

The peers are SpikingJelly's Tempotron and a plain sort-and-cumsum Mostafa layer. Each runs at the
batch size that suits it best. This file also runs in the peers' environment.
"""

from __future__ import annotations

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from harness import heading, row, run_pinned

# As in the paper's runs on ten digits. Three in five of the CSNN encoder's features fire.
FEATURES, GROUP, CLASSES, WINDOW, FIRING = 864, 12, 10, 100, 0.6
PIXELS, HIDDEN = 784, 800


def microseconds(call: Callable[[], object], n_rows: int) -> float:
    """Return the least time per row of a few calls, after one to warm up."""
    samples = []
    for _ in range(4):
        began = time.perf_counter()
        call()
        samples.append(time.perf_counter() - began)
    return 1e6 * min(samples[1:]) / n_rows


def inputs(kind: str, n_rows: int) -> np.ndarray:
    """Return spike times as z: CSNN-like, binarised pixels, or a parent's hidden layer."""
    share = np.random.default_rng(0).random((n_rows, FEATURES if kind == "features" else PIXELS))
    by_kind = {
        "features": np.where(share < FIRING, 5 ** (share / FIRING), np.inf),
        "pixels": np.where(share < 0.13, 1, 6),
        "hidden": 1 + 9 * share,
    }
    return by_kind[kind].astype(np.float32)


def time_peers() -> dict[str, float]:
    import torch
    from spikingjelly.timing_based.neuron import Tempotron

    torch.set_num_threads(1)
    tempotron = Tempotron(FEATURES, GROUP * CLASSES, duration=2.0 * WINDOW)
    weights = (torch.rand(PIXELS, HIDDEN) * 8 / (PIXELS + 1)).requires_grad_()

    def mostafa(z: torch.Tensor) -> torch.Tensor:
        z, order = z.sort(dim=1)
        ordered = torch.embedding(weights, order)
        sums = ordered.cumsum(1) - 1
        spikes = (ordered * z[..., None]).cumsum(1) / sums.clamp(min=1e-6)
        following = torch.cat([z[:, 1:], torch.full_like(z[:, :1], torch.inf)], dim=1)
        valid = (sums > 1e-6) & (spikes < following[..., None])
        return spikes.gather(1, valid.byte().argmax(1, keepdim=True))

    def peaks(z: torch.Tensor) -> torch.Tensor:
        fired = z.isfinite()
        offsets = torch.nn.functional.pad(fired.sum(1).cumsum(0), (1, 0))
        return tempotron(z[fired].log() * (WINDOW / np.log(5)), fired.nonzero()[:, 1], offsets)[0]

    def step(layer: Callable[[torch.Tensor], torch.Tensor], z: torch.Tensor, train: bool) -> None:
        with torch.set_grad_enabled(train):
            output = layer(z)
        if train:
            output.sum().backward()

    return {
        f"{kind} {job}": min(
            microseconds(partial(step, layer, torch.tensor(inputs(kind, n)), job == "train"), n)
            for n in (1, 4, 32)
        )
        for kind, layer in {"features": peaks, "pixels": mostafa, "hidden": mostafa}.items()
        for job in ("train", "predict")
    }


def time_ours() -> dict[str, float]:
    """Time whole units: training includes the steps, and Mostafa's output layer."""
    from types import SimpleNamespace

    from hybridsnn.spikes import Layout, Spikes
    from hybridsnn.units import Mostafa, Task, Tempotron

    class Source(SimpleNamespace):
        def __len__(self) -> int:
            return n_rows

    n_rows, figures = 2048, {}
    labels = np.random.default_rng(1).integers(CLASSES, size=n_rows)  # Every row stays wrong.
    units = {
        "features": Tempotron(epochs=1),
        "pixels": Mostafa(epochs=1),
        "hidden": Mostafa(epochs=1),
    }
    for kind, unit in units.items():
        z = inputs(kind, n_rows)
        spikes = Spikes(z, Layout(1, 1, z.shape[1], latest=np.inf))
        source = Source(
            layout=spikes.layout, read=lambda rows, rng=None, held=spikes: held.take(rows)
        )
        train = partial(unit.train, Task(source, labels, CLASSES, np.ones(n_rows), 0, 0, 0))
        figures[f"{kind} train"] = microseconds(train, n_rows)
        figures[f"{kind} predict"] = microseconds(partial(train().run, spikes), n_rows)
    return figures


def time_tree(data: str) -> None:
    from hybridsnn import recipe
    from hybridsnn.datasets import load_data

    (train, test), model = load_data(data), recipe("m-hybrid", n_jobs=2, random_state=0)
    began = time.perf_counter()
    model.fit(*train)
    fitted = time.perf_counter()
    accuracy = model.score(*test)
    tested, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    heading("Accuracy", "Fit, s", "Test, s", "Peak memory, GB")
    row(
        f"{100 * accuracy:.2f}",
        f"{fitted - began:.0f}",
        f"{tested - fitted:.2f}",
        f"{1.024 * peak:.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable, help="has SpikingJelly")
    parser.add_argument(
        "--tree", metavar="DATA", help="time the m-hybrid recipe on two cores instead"
    )
    parser.add_argument("--side", choices=("ours", "peers"), help="time one side, as JSON")
    args = parser.parse_args()
    if args.tree:
        time_tree(args.tree)
        return
    if args.side:
        print(json.dumps(time_ours() if args.side == "ours" else time_peers()))
        return
    (ours,) = run_pinned([sys.executable, __file__, "--side", "ours"])
    (peers,) = run_pinned([args.peer_python, __file__, "--side", "peers"])
    names = {"features": "Tempotron", "pixels": "Mostafa on pixels", "hidden": "Mostafa on spikes"}
    heading("µs per row", "hybridsnn", "PyTorch", "Ratio")
    for key, taken in ours.items():
        kind, job = key.split()
        row(
            f"{names[kind]}, {job}",
            f"{taken:.0f}",
            f"{peers[key]:,.0f}",
            f"{peers[key] / taken:.0f}x",
        )


if __name__ == "__main__":
    main()
