"""Time hybridsnn beside tuned SpikingJelly on MNIST, and print the ratios. Linux only."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

from harness import Record, heading, least_budget, mean, ours, row, run_pinned

SEEDS = (0, 1, 2)
GOAL = 98.5
TUNED = ("--library", "spikingjelly", "--steps", 2, "--bf16", "--batch", 256)


class Benchmark:
    """Each public method prints some rows of the table."""

    def __init__(self, args: argparse.Namespace, folder: str) -> None:
        self._args, self._folder = args, folder
        self._ours = partial(ours, args.data)
        self._default = cache(self._fit_default)

    def _peer(self, *options: object) -> list[Record]:
        script = self._args.peers / "dense_lif.py"
        return run_pinned(
            [self._args.peer_python, script, "--data", self._args.data, *TUNED, *options]
        )

    def _fit_default(self, seed: int, n_cores: int) -> Record:
        return self._ours(n_cores, random_state=seed, save=f"{self._folder}/{seed}")

    def _speeds(self, n_cores: int) -> list[Record]:
        for seed in SEEDS:
            self._default(seed, 1)
        return [self._ours(n_cores, saved=f"{self._folder}/{seed}") for seed in SEEDS]

    def accuracy(self) -> None:
        runs = [self._default(seed, 1) for seed in SEEDS]
        options = "--hidden", 512, "--augment", 2, "--lr", 5e-3, "--seconds", 90, "--compile"
        peers = [merged(self._peer(*options))]

        def each(key: str, form: str) -> str:
            return f"{mean(runs, key):{form}} ({'; '.join(format(r[key], form) for r in runs)})"

        row(
            "Accuracy, %", each("accuracy", ".2f"), f"{100 * mean(peers, 'final_accuracy'):.2f}", ""
        )
        row("Whole fit, s", each("fit_s", ".0f"), 90, f"{90 / mean(runs, 'fit_s'):.1f}x")
        ops = mean(peers, "accumulates") + mean(peers, "first_layer_macs")
        row("Operations", each("ops", ",.0f"), f"{ops:,.0f}", f"{ops / mean(runs, 'ops'):.0f}x")
        row("Mean confidence, %", each("confidence", ".2f"), "", "")
        row("Nodes", each("nodes", ".2g"), "", "")
        row("Depth", each("depth", ".2g"), "", "")
        row("Size, bytes", each("bytes", ",.0f"), "", "")
        row("Peak memory, MB", each("peak_mb", ".0f"), "", "")

    def quick_fit(self) -> None:
        @cache
        def our_runs(budget: float) -> list[Record]:
            return [self._ours(random_state=seed, max_time=budget) for seed in SEEDS]

        def peer_passes(options: tuple[object, ...], budget: float) -> bool:
            options = (*options, "--augment", "--no-inference", "--seconds", budget)
            runs = [merged(self._peer(*options))]
            return 100 * mean(runs, "final_accuracy") >= GOAL

        budget = least_budget(lambda budget: mean(our_runs(budget), "accuracy") >= GOAL, 1)
        taken = mean(our_runs(budget), "fit_s")
        for hidden in 256, 512:
            peer = least_budget(partial(peer_passes, ("--hidden", hidden, "--compile")), 2.52)
            name = f"Time to {GOAL}%, s ({hidden} neurons)"
            row(name, f"{taken:.2f}", f"{peer:.2f}", f"{peer / taken:.1f}x")

    def predict(self) -> None:
        runs = self._speeds(1)
        rate, latency = mean(runs, "images_per_s"), mean(runs, "latency_us")
        for hidden in 512, 256:
            records = self._peer("--hidden", hidden, "--augment", "--seconds", 1, "--compile")
            timed = [record for record in records if record["measurement"] == "inference"]
            best = max(record["images_per_s"] for record in timed)
            row(
                f"Images/s ({hidden} neurons)",
                f"{rate:,.0f}",
                f"{best:,.0f}",
                f"{rate / best:.1f}x",
            )
            best = min(record["latency_us"] for record in timed)
            name = f"One row, µs ({hidden} neurons)"
            row(name, f"{latency:.1f}", f"{best:.1f}", f"{best / latency:.1f}x")

    def two_cores(self) -> None:
        one, two = ([self._default(seed, n_cores) for seed in SEEDS] for n_cores in (1, 2))
        same = [run["digest"] for run in one] == [run["digest"] for run in two]
        taken = mean(two, "fit_s")
        note = "identical results" if same else "RESULTS DIFFER"
        row(
            "Two cores: fit, s",
            f"{taken:.0f}",
            "",
            f"{mean(one, 'fit_s') / taken:.2f}x one, {note}",
        )
        slow, quick = (mean(self._speeds(n_cores), "whole_set_per_s") for n_cores in (1, 2))
        row("Two cores: images/s", f"{quick:,.0f}", "", f"{quick / slow:.2f}x one")

    def scale(self) -> None:
        for copies in 1, 3, 10:
            run = (
                self._default(0, 2) if copies == 1 else self._ours(2, copies=copies, random_state=0)
            )
            figures = f"{run['fit_s']:.0f} s for {run['rounds']} rounds, {run['peak_mb']:.0f} MB"
            row(f"Two cores: {60_000 * copies:,} rows", figures, "", "")

    def first_use(self) -> None:
        for name in "Compiling, once", "Loading compiled kernels":
            run = self._ours(cache=f"{self._folder}/cache", max_time=0.1)
            row(f"{name}, s", f"{run['start_up_s']:.1f}", "", "")
        samples = []
        for _ in range(9):
            began = time.perf_counter()
            run_pinned([Path(sys.executable).with_name("hybridsnn"), "--help"])
            samples.append(time.perf_counter() - began)
        row("`--help`, s", f"{statistics.median(samples):.2f}", "", "")


def merged(records: list[Record]) -> Record:
    """Return the fields of a peer's lines in one record."""
    return {key: value for record in records for key, value in record.items()}


def main() -> None:
    parts = [name for name in vars(Benchmark) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default="../shared/peers", help="has dense_lif.py")
    parser.add_argument("--peer-python", default=sys.executable, help="has SpikingJelly")
    parser.add_argument("--data", type=Path, default="../shared/data/mnist.npz")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    heading("", "hybridsnn", "SpikingJelly, compiled", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(args, folder)
        for part in args.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
