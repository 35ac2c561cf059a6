"""Labelled rows, and the spikes that they give at any point of the tree."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import F64, I64, Array
from hybridsnn.devices import gpu_pace
from hybridsnn.encoders.base import Augmentation, Code
from hybridsnn.spikes import Layout, Signal
from hybridsnn.threads import chunk_rows, for_each_chunk
from hybridsnn.units.base import Network


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of the user's rows. `prepared` holds them all, so that no subset copies the data."""

    code: Code
    prepared: Array
    indices: I64
    labels: I64
    weights: F64  # the user's, with mean 1
    n_classes: int
    device: str = "cpu"

    def __len__(self) -> int:
        return len(self.indices)

    def accuracy(self, scores: F64) -> float:
        """Return the weighted share of rows whose label leads in `scores` (classes, rows)."""
        return float(((scores.argmax(axis=0) == self.labels) * self.weights).mean())

    def sample(self, most: int, rng: np.random.Generator) -> Rows:
        """Return at most `most` rows, picked at random."""
        return self.take(np.sort(rng.choice(len(self), min(most, len(self)), replace=False)))

    def take(self, kept: I64) -> Rows:
        """Return the rows at these places."""
        weights = self.weights[kept] / self.weights[kept].mean()
        return replace(self, indices=self.indices[kept], labels=self.labels[kept], weights=weights)


class Outcome(NamedTuple):
    """What a network did on each of some rows."""

    scores: F64  # (classes, rows): sums over classes are much quicker this way round
    ops: F64  # empty unless counted


@dataclass(frozen=True, eq=False)
class Feed:
    """Rows passed through the encoder and then a line of networks. It is a `Source`."""

    rows: Rows
    networks: tuple[Network, ...] = ()
    augmentation: Augmentation | None = None
    cached: Signal | None = None  # of every row: takes the place of the encoder and augmentation

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _sampled(self) -> list[Signal]:
        """The spikes of a few rows, at the encoder and after each network."""
        some = np.linspace(0, len(self) - 1, 64, dtype=np.int64)
        stages = [Feed(self.rows, cached=self.cached).read(some)]
        for network in self.networks:
            stages.append(network.run(stages[-1]).spikes)
        return stages

    @property
    def layout(self) -> Layout:
        return self._sampled[-1].layout

    @property
    def chunk(self) -> int:
        return chunk_rows(max(math.prod(own.values.shape[1:]) for own in self._sampled))

    @property
    def bytes(self) -> int:
        """The size of the result of `read_all`."""
        return len(self) * int(self._sampled[-1].values[0].nbytes)

    @property
    def effort(self) -> float:
        per_value = self.rows.code.effort + (self.augmentation.effort if self.augmentation else 0)
        inputs = zip(self.networks, self._sampled, strict=False)
        return int(self.rows.prepared[0].size) * per_value + sum(n.effort(s) for n, s in inputs)

    def read(self, rows: I64, rng: np.random.Generator | None = None) -> Signal:
        if self.cached is None:
            prepared = self.rows.prepared.take(self.rows.indices[rows], axis=0)
            if rng is not None and self.augmentation is not None:
                prepared = self.augmentation(prepared, rng)
            spikes = self.rows.code.encode(prepared).on(self.rows.device)
        else:
            spikes = self.cached.take(rows)
        for network in self.networks:
            spikes = network.run(spikes).spikes
        return spikes

    def read_all(self, n_jobs: int | None) -> Signal:
        """Return the spikes of every row, without augmentation."""
        like = self._sampled[-1]
        values = np.empty((len(self), *like.values.shape[1:]), like.dtype)

        def read_chunk(chunk: slice) -> None:
            values[chunk] = self.read(np.arange(chunk.start, chunk.stop)).values

        for_each_chunk(read_chunk, len(self), self.chunk, n_jobs)
        return replace(like, values=values)

    def encoded(self) -> Signal:
        return Feed(self.rows).read_all(1)

    def evaluate(self, network: Network, n_jobs: int | None = 1, count: bool = False) -> Outcome:
        """Run a network on every row, without augmentation."""
        scores = np.empty((self.rows.n_classes, len(self)))
        ops = np.empty(len(self) if count else 0)

        def run_chunk(chunk: slice) -> None:
            spikes = self.read(np.arange(chunk.start, chunk.stop))
            response = network.run(spikes)
            scores[:, chunk] = response.scores.T
            if count:
                ops[chunk] = network.count(spikes, response).ops

        chunk = min(self.chunk, chunk_rows(network.worst_case.neuron_updates + 1))
        if self.rows.device == "cuda":
            neurons = sum(n.worst_case.neuron_updates for n in (*self.networks, network))
            chunk, n_jobs = gpu_pace(neurons, n_jobs)
        for_each_chunk(run_chunk, len(self), chunk, n_jobs)
        if not np.isfinite(scores).all():
            raise FloatingPointError(f"Training diverged: {network} gave non-finite scores.")
        return Outcome(scores, ops)
