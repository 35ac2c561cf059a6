"""The training loop: one replayed CUDA graph on a GPU, and shards of each batch on a CPU."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from hybridsnn.arrays import F64
from hybridsnn.devices import advice_if_out_of_memory, one_torch_thread
from hybridsnn.jit import clock
from hybridsnn.units.base import Task
from hybridsnn.units.conv_lif.blueprint import Blueprint
from hybridsnn.units.conv_lif.network import ConvLIFNetwork
from hybridsnn.units.conv_lif.training.fast import FastLearner, usual_rate
from hybridsnn.units.conv_lif.training.inputs import Inputs
from hybridsnn.units.conv_lif.training.learner import Learner
from hybridsnn.units.conv_lif.training.lee import LeeLearner

Step: TypeAlias = Callable[[F64], None]

_LEARNERS = {"fast": FastLearner, "lee": LeeLearner}
_SHARD_STEPS = 128  # rows times steps in a shard
_STATISTICS_ROWS = 1024


class Course(NamedTuple):
    """How to train."""

    method: str
    epochs: float  # expected
    most_epochs: float  # if the clock leaves room for more
    batch: int
    learning_rate: float | None


def _gradients(
    learner: Learner,
    inputs: Inputs,
    leaves: Sequence[Tensor],
    draws: Tensor,
    noise: torch.Generator,
) -> Sequence[Tensor]:
    with torch.enable_grad():
        return torch.autograd.grad(learner.loss(leaves, *inputs.batch(draws, noise), noise), leaves)


@contextmanager
def stepping_on_cpu(learner: Learner, inputs: Inputs, task: Task) -> Iterator[Step]:
    """Shards are of a fixed size and summed in order, so the threads do not change the result."""
    rng = np.random.default_rng([task.seed, 1])

    def step(draws: F64) -> None:
        size = max(1, min(_SHARD_STEPS // learner.blueprint.steps, max(len(draws) // 2, 16)))
        shards = torch.from_numpy(draws).tensor_split(-(-len(draws) // size))
        noises = [
            torch.Generator().manual_seed(int(seed))
            for seed in rng.integers(2**62, size=len(shards))
        ]
        parts = threads.map(partial(_gradients, learner, inputs, learner.leaves()), shards, noises)
        sums = [own.float() for own in next(parts)]
        for part in parts:
            for total, own in zip(sums, part, strict=True):
                total.add_(own)
        learner.update(sums, threads.map)

    with one_torch_thread(), ThreadPoolExecutor(task.n_jobs) as threads:
        yield step


@cache
def _streams() -> list[Any]:
    """Kept for good, since each holds a workspace for matrix products that is never freed."""
    return [torch.cuda.Stream() for _ in range(8)]  # type: ignore[no-untyped-call]


def _map_on_streams(function: Callable[..., None], *columns: Sequence[Tensor]) -> list[None]:
    """Let the layers' updates, which are too small to fill a GPU, run side by side."""
    main = torch.cuda.current_stream()
    for stream in _streams():
        stream.wait_stream(main)
    for stream, *arguments in zip(cycle(_streams()), *columns):
        with torch.cuda.stream(stream):
            function(*arguments)
    for stream in _streams():
        main.wait_stream(stream)
    return []


@contextmanager
def stepping_on_gpu(learner: Learner, inputs: Inputs, task: Task) -> Iterator[Step]:
    """The first step compiles the kernels. Later ones replay its launches, at no cost in Python."""
    graph, noise = torch.cuda.CUDAGraph(), torch.Generator("cuda").manual_seed(task.seed)
    graph.register_generator_state(noise)
    held: list[Tensor] = []

    def work() -> None:
        learner.update(
            _gradients(learner, inputs, learner.leaves(), held[0], noise), _map_on_streams
        )

    def step(draws: F64) -> None:
        if held:
            held[0].copy_(torch.from_numpy(draws))
            graph.replay()
            return
        held.append(torch.tensor(draws, device="cuda"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable")
            work()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            work()

    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
        yield step


@advice_if_out_of_memory("Lower the unit's batch or maps, or the encoder's max_side")
def train(task: Task, blueprint: Blueprint, course: Course) -> ConvLIFNetwork:
    """Train a network, drawing each row as often as its weight says, and freeze it."""
    began, rng, n_rows = clock(), np.random.default_rng(task.seed), len(task.source)
    learner = _LEARNERS[course.method](blueprint, task.n_classes, task.device, rng)
    inputs = Inputs(task, learner.poisson, blueprint.steps, course.epochs)
    draws = (inputs.draw(rows, rng) for rows, _ in task.batches(course.batch, rng, resample=True))
    noise = torch.Generator(task.device).manual_seed(task.seed + 1)
    batches = (inputs.batch(torch.tensor(own, device=task.device), noise)[0] for own in draws)
    peak = course.learning_rate or usual_rate(course.epochs * n_rows / course.batch)
    with (stepping_on_gpu if task.device == "cuda" else stepping_on_cpu)(
        learner, inputs, task
    ) as step:
        learner.wake(next(batches), noise)
        step(next(draws))  # At rate 0, so that setting up does not eat into the schedule.
        seconds = max(task.seconds - (clock() - began), 0.3 * task.seconds)
        n_steps = math.ceil(course.most_epochs * n_rows / course.batch)
        for done in replace(task, seconds=seconds).schedule(n_steps):
            learner.rate.fill_(peak * learner.schedule(done))
            step(next(draws))
        n_batches = math.ceil(min(_STATISTICS_ROWS, 4 * n_rows) / course.batch)
        fields = learner.freeze(islice(batches, n_batches))
    return ConvLIFNetwork(centre=inputs.centre, poisson=learner.poisson, **fields)
