"""The frozen model: everything from raw input to label. It works without scikit-learn."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hybridsnn.arrays import F64, I32, I64, Array, softmax
from hybridsnn.cost import Cost, Counts
from hybridsnn.devices import gpu_pace, prediction_device
from hybridsnn.encoders.base import Code
from hybridsnn.threads import chunk_rows, for_each_chunk
from hybridsnn.tree import EXIT, LEADER, Tree
from hybridsnn.units.base import Response

_BYTES_PER_NODE = 16  # parent, vote, scale and exit margin


class Trace(NamedTuple):
    """What one run of the tree found for each row."""

    totals: F64  # (rows, classes): the summed votes
    leaders: I64  # the class with the highest total; of a tie, the one that sorts first
    exits: I64  # the last node that ran
    counts: Counts | None  # the work done, if it was counted
    stages: I32 | None  # (nodes, rows): the leading class after each node, if it was kept


@dataclass(frozen=True, eq=False)
class Model:
    """An encoder, a tree and the class labels. It has no state, so threads can share it."""

    code: Code
    tree: Tree
    classes: Array
    input_kind: str
    validation_accuracy: float | None = None
    feature_names: tuple[str, ...] | None = None

    def dry_run(self) -> list[Response]:
        """Return each node's response to no rows, which has the shapes of any other."""
        return self.tree.responses(self.code.form.empty(self.code.layout))

    def check_consistent(self) -> None:
        """Pass no rows through every node, which fails if any two parts do not fit together."""
        for index, (scores, *_) in enumerate(self.dry_run()):
            if scores.shape[1] != len(self.classes):
                raise ValueError(f"Node {index} gives scores of shape {scores.shape}.")

    @cached_property
    def _chunk(self) -> int:
        neurons = sum((n.reach or 1) * n.network.worst_case.neuron_updates for n in self.tree.nodes)
        return chunk_rows(max(self.code.layout.n_channels, int(neurons)))

    @cached_property
    def _gpu_ops(self) -> int:
        networks = (node.network for node in self.tree.nodes)
        return sum(network.worst_case.ops for network in networks if network.runs_on_gpu)

    def levels(self, X: Array, n_jobs: int | None = None) -> I32:
        """Return the levels that the nodes offer their children, side by side. No row exits."""
        self.code.check(X)
        parts: dict[int, Array] = {}

        def run_chunk(chunk: slice) -> None:
            responses = self.tree.responses(self.code.encode(self.code.prepare(X[chunk])))
            parts[chunk.start] = np.hstack([own.spikes.levels for own in responses])

        for_each_chunk(run_chunk, len(X), self._chunk, n_jobs)
        return np.concatenate([parts[start] for start in sorted(parts)], dtype=np.int32)

    def trace(
        self,
        X: Array,
        n_jobs: int | None = None,
        *,
        device: str = "auto",
        count: bool = False,
        staged: bool = False,
    ) -> Trace:
        """Check the rows, then encode them and run the tree, a chunk at a time."""
        code = self.code
        self.code.check(X)
        device, size = prediction_device(device, len(X) * self._gpu_ops), self._chunk
        if device == "cuda":
            size, n_jobs = gpu_pace(self.worst_case.neuron_updates, n_jobs)
        totals = np.zeros((len(X), len(self.classes)))
        verdicts = np.empty((len(X), 2), np.int64)
        counts = Counts(*np.zeros((len(Counts._fields), len(X)))) if count else None
        stages = np.empty((len(self.tree.nodes), len(X)), np.int32) if staged else None

        def run_chunk(chunk: slice) -> None:
            def observe(node: int, rows: I64, work: Counts) -> None:
                _add(counts, chunk.start + rows, work)
                if stages is not None:
                    stages[node:, chunk] = verdicts[chunk, LEADER]

            spikes = code.encode(code.prepare(X[chunk])).on(device)
            if count:
                _add(counts, chunk, code.count(spikes))
            observer = observe if count or staged else None
            self.tree.run(spikes, totals[chunk], verdicts[chunk], observer)

        for_each_chunk(run_chunk, len(X), size, n_jobs)
        return Trace(totals, verdicts[:, LEADER], verdicts[:, EXIT], counts, stages)

    def labels(self, trace: Trace) -> Array:
        """Return each row's class."""
        return self.classes[trace.leaders]

    def staged_labels(self, trace: Trace) -> Iterator[Array]:
        """Yield the labels as they stand after each node, from a staged trace."""
        if trace.stages is None:
            raise ValueError("The trace was made without staged=True.")
        return (self.classes[stage] for stage in trace.stages)

    def logits(self, trace: Trace) -> F64:
        """Return (rows, classes), calibrated for the node at which each row ended."""
        scales = np.array([node.scale for node in self.tree.nodes])
        logits: F64 = trace.totals * scales[trace.exits, np.newaxis]
        return logits

    def probabilities(self, trace: Trace) -> F64:
        """Return (rows, classes)."""
        return softmax(self.logits(trace))

    def cost(self, trace: Trace) -> Cost:
        """Return the mean work of a counted trace, with the model's size."""
        if trace.counts is None:
            raise ValueError("The trace was made without count=True.")
        means = Counts(*(math.fsum(column) / len(column) for column in trace.counts))
        dense_weights = sum(node.network.dense_weights for node in self.tree.nodes)
        return Cost(*means, self.worst_case, self.parameters, self.bytes, dense_weights)

    @property
    def worst_case(self) -> Counts:
        """The most work that any row can take."""
        parts = [self.code.worst_case, *(node.network.worst_case for node in self.tree.nodes)]
        return Counts(*(int(sum(column)) for column in zip(*parts, strict=True)))

    @property
    def parameters(self) -> int:
        """The number of non-zero weights."""
        return self.code.parameters + sum(node.network.parameters for node in self.tree.nodes)

    @property
    def bytes(self) -> int:
        """The size of the stored arrays."""
        return self.code.bytes + sum(n.network.bytes + _BYTES_PER_NODE for n in self.tree.nodes)


def _add(counts: Counts | None, rows: I64 | slice, work: Counts) -> None:
    if counts is not None:
        for column, amount in zip(counts, work, strict=True):
            column[rows] += amount
