"""ConvLIF on CIFAR-10, beside SpikingJelly's VGG9. It needs PyTorch and SpikingJelly.

`fit` trains the default model within a time. `speed` times one VGG9 of four steps on both sides.
`race` finds the shortest complete training that reaches an accuracy. Contenders compile side by
side, in processes of their own, and are then timed one at a time.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from harness import heading, row

from hybridsnn import HybridSNNClassifier
from hybridsnn.datasets import load_data
from hybridsnn.encoders import LevelEncoder
from hybridsnn.growth.sources import Feed, Rows
from hybridsnn.readers import Split
from hybridsnn.tree import Node, Tree
from hybridsnn.units import ConvLIF, Task
from hybridsnn.units.conv_lif.blueprint import Blueprint, vgg9
from hybridsnn.units.conv_lif.network import ConvLIFNetwork
from hybridsnn.units.conv_lif.training import trainer
from hybridsnn.units.conv_lif.training.fast import FastLearner, usual_rate
from hybridsnn.units.conv_lif.training.inputs import Inputs

# SpikingJelly's back ends for neurons. Each is wrapped in torch.compile.
PEERS = "torch", "triton"
BATCH = {"cpu": 128, "cuda": 512}
PEER_PREDICTION_BATCH = {"cpu": 25, "cuda": 1000}


def seconds(call: Callable[[], object]) -> float:
    """Return the time that a call takes, with any work that it leaves to the GPU."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    began = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - began


def take_turn() -> None:
    """Tell the parent process that compiling is over, and wait until the machine is free."""
    print("ready", flush=True)
    sys.stdin.readline()


class Contender:
    """A VGG9 on either side, stepped through the same loop."""

    def __init__(self, name: str, train: Split, device: str, steps: int) -> None:
        rows = np.arange(len(train.x))
        self.code = LevelEncoder().fit(train.x, train.y, rows, 0)
        ones, labels = np.ones(len(rows)), train.y.astype(np.int64)
        held = Rows(self.code, self.code.prepare(train.x), rows, labels, ones, 10, device)
        feed, cores = Feed(held, (), self.code.augmentations()[0]), len(os.sched_getaffinity(0))
        self.task = Task(feed, labels, 10, ones, 0, 0, 0, device=device, n_jobs=cores)
        self.blueprint: Blueprint = vgg9(self.code.layout, False, 64, steps, True)
        self.stepping = trainer.stepping_on_gpu if device == "cuda" else trainer.stepping_on_cpu
        self.start = partial(FastLearner, self.blueprint, 10, device, np.random.default_rng(0))
        if name != "hybridsnn":
            import conv_peer

            layers = conv_peer.Layers(self.blueprint, device, name)
            layers.compile(dynamic=False)
            self.start, self.stepping = (
                partial(conv_peer.Peer, self.task, layers),
                conv_peer.stepping,
            )

    def train(self, epochs: float) -> tuple[float, Callable[[np.ndarray], np.ndarray]]:
        """Return the seconds that the steps took, without setting up, and the trained network."""
        task, rng, learner = self.task, np.random.default_rng(0), self.start()
        inputs, batch = Inputs(task, False, self.blueprint.steps, epochs), BATCH[task.device]
        draws = (inputs.draw(rows, rng) for rows, _ in task.batches(batch, rng, True))
        n_steps = round(epochs * len(task.labels) / batch)

        def run() -> None:
            for done in task.schedule(n_steps):
                learner.rate.fill_(usual_rate(n_steps) * learner.schedule(done))
                step(next(draws))

        with self.stepping(learner, inputs, task) as step:
            step(next(draws))
            taken = seconds(run)
        if hasattr(learner, "predictor"):
            return taken, learner.predictor(inputs, PEER_PREDICTION_BATCH[task.device])
        sample = inputs.batch(torch.tensor(next(draws), device=task.device), None)[0]
        network = ConvLIFNetwork(centre=inputs.centre, poisson=False, **learner.freeze([sample]))
        return taken, as_estimator(self.code, network, task.device).predict


def as_estimator(code: object, network: ConvLIFNetwork, device: str) -> HybridSNNClassifier:
    """Return a model of one node."""
    from hybridsnn.model import Model

    model = Model(code, Tree((Node(network, None, 1.0),)), np.arange(len(network.bias)), "image")
    return HybridSNNClassifier(device=device)._adopt(model)


def speed(name: str, train: Split, test: Split, args: argparse.Namespace) -> dict[str, float]:
    contender = Contender(name, train, args.device, steps=4)
    n_steps, images = (
        (100, np.concatenate([test.x] * 5)) if args.device == "cuda" else (6, test.x[:500])
    )
    n_rows = n_steps * BATCH[args.device]
    contender.train(BATCH[args.device] / len(train.x))[1](images)
    torch.backends.cudnn.benchmark = True
    take_turn()
    runs = [contender.train(n_rows / len(train.x)) for _ in range(2)]
    return {
        "training images/s": n_rows / min(taken for taken, _ in runs),
        "predicting images/s": len(images)
        / min(seconds(partial(runs[0][1], images)) for _ in range(3)),
    }


def race(name: str, train: Split, test: Split, args: argparse.Namespace) -> dict[str, float]:
    """Both sides take two steps, which reach the goal sooner than four. Ours is a whole `fit`."""
    contender = Contender(name, train, args.device, steps=2)

    def ours(epochs: int) -> tuple[float, Callable[[np.ndarray], np.ndarray]]:
        unit = ConvLIF(maps=64 if args.device == "cuda" else 32, steps=2, epochs=epochs)
        model = HybridSNNClassifier(
            unit,
            max_rounds=1,
            augment=True,
            validation_fraction=0.01,
            device=args.device,
            random_state=0,
            verbose=0,
        )
        return seconds(partial(model.fit, *train)), model.predict

    run = ours if name == "hybridsnn" else contender.train
    if args.device == "cuda" or name != "hybridsnn":
        run(1 if args.device == "cuda" else 0.005)[1](test.x[:1000])
    take_turn()
    epochs = args.epochs
    while True:
        taken, predict = run(epochs)
        accuracy = 100 * float((predict(test.x) == test.y).mean())
        print(f"{name}: {epochs} epochs, {taken:.1f} s, {accuracy:.2f}%", file=sys.stderr)
        if accuracy >= args.goal:
            return {"epochs": epochs, "accuracy": accuracy, "seconds": taken}
        epochs = max(epochs + 1, round(1.25 * epochs))


def fit(train: Split, test: Split, args: argparse.Namespace) -> None:
    model = HybridSNNClassifier(
        args.unit, max_time=args.seconds, device=args.device, random_state=0, verbose=1
    )
    print(f"The fit took {seconds(partial(model.fit, *train)):.0f} s.\n{model.tree_}")
    if args.output:
        model.save(args.output)
    nodes = model.tree_.nodes
    largest = model.tree_.lineage(max(range(len(nodes)), key=lambda index: nodes[index].ops))
    alone = tuple(
        Node(nodes[index].network, place - 1 if place else None, float(index == largest[-1]))
        for place, index in enumerate(largest)
    )
    single = HybridSNNClassifier(device=args.device)._adopt(replace(model.model_, tree=Tree(alone)))
    heading("Model", "Test accuracy", "Operations")
    for name, own in ("The tree", model), ("Its largest node alone", single):
        row(name, f"{100 * own.score(*test):.2f}", f"{own.cost(test.x).ops:,.0f}")


def compare(names: list[str]) -> None:
    workers = {
        name: subprocess.Popen(
            [sys.executable, *sys.argv, "--contender", name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name in names
    }
    ready = [name for name, worker in workers.items() if worker.stdout.readline()]
    for name in ready:
        figures = json.loads(workers[name].communicate("\n")[0])
        if name == ready[0]:
            heading("Contender", *figures)
        row(name, *(f"{value:,.2f}" for value in figures.values()))
    if ready != names:
        sys.exit("A contender failed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("fit", "speed", "race"))
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, help="max_time, for fit")
    parser.add_argument("--unit", default="auto", help="for fit")
    parser.add_argument("--output", help="where fit saves the model")
    parser.add_argument("--goal", type=float, default=80, help="percent, for race")
    parser.add_argument("--epochs", type=int, default=1, help="the first try, for race")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["torch"])
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job == "fit":
        fit(*load_data(args.data), args)
    elif args.contender:
        job = speed if args.job == "speed" else race
        print(json.dumps(job(args.contender, *load_data(args.data), args)))
    else:
        compare(["hybridsnn", *args.peers])


if __name__ == "__main__":
    main()
