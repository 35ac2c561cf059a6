"""The frozen tree of networks, and the one traversal that every answer comes from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hybridsnn.arrays import F32, F64, I64
from hybridsnn.cost import Counts
from hybridsnn.jit import kernel
from hybridsnn.spikes import Signal
from hybridsnn.units.base import Network, Response

# A row's verdict: the class that leads (the first of any tie), and the last node that ran.
LEADER, EXIT = 0, 1


@dataclass(frozen=True)
class Node:
    """A network with its place in the tree and its vote."""

    network: Network
    parent: int | None  # index of the node whose spikes it reads; None for the encoded input
    weight: float  # its scores are added to the totals times this
    scale: float = 1.0  # softmax(scale * totals) are the probabilities of a row that ends here
    exit_margin: float = math.inf  # a row ends here if its best total leads the next by this much
    reach: float | None = None  # share of the validation rows that got this far, if known
    ops: float = 0.0  # its mean operations on them
    hard: bool = False  # whether it votes for its best class alone, and not with its scores


def with_certain_exits(nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Let a row leave hard-voting nodes once all the votes still to come could not change it."""
    remaining = np.cumsum([0.0, *(node.weight for node in nodes[:0:-1])])[:0:-1]
    margins = [*(remaining * (1 + 1e-9) + 1e-12).tolist(), math.inf]
    return tuple(replace(n, exit_margin=m, reach=None) for n, m in zip(nodes, margins, strict=True))


@kernel
def _vote(
    scores: F32, weight: float, margin: float, node: int, rows: I64, totals: F64, verdicts: I64
) -> I64:
    """Add a node's vote to the totals of `rows`; return the places of those that go on."""
    staying, n_staying = np.empty(len(rows), np.int64), 0
    for place in range(len(rows)):
        row, leader, best, second = rows[place], 0, -np.inf, -np.inf
        for k in range(totals.shape[1]):
            total = totals[row, k] = totals[row, k] + weight * scores[place, k]
            leader = k if total > best else leader
            best, second = max(best, total), max(second, min(best, total))
        verdicts[row, LEADER], verdicts[row, EXIT] = leader, node
        staying[n_staying] = place
        n_staying += best - second < margin
    return staying[:n_staying]


@dataclass(frozen=True)
class Tree:
    """Nodes in the order in which they run. Every node votes, not only the leaves."""

    nodes: tuple[Node, ...]

    def __post_init__(self) -> None:
        if not self.nodes:
            raise ValueError("A tree needs a node.")
        for index, node in enumerate(self.nodes):
            if node.parent is not None and not 0 <= node.parent < index:
                raise ValueError(f"Node {index} does not come after its parent.")
            if not (0 <= node.weight < math.inf and 0 < node.scale < math.inf):
                raise ValueError(f"Node {index} has no usable vote.")
            if not node.exit_margin >= 0:
                raise ValueError(f"Node {index} has no usable exit.")

    def lineage(self, index: int | None) -> list[int]:
        """Return the indices from a raw-fed node down to this one; none for the raw input."""
        indices = []
        while index is not None:
            indices.append(index)
            index = self.nodes[index].parent
        return indices[::-1]

    @property
    def depth(self) -> int:
        """The longest line of parents and children; 1 if every node reads the input."""
        return max(len(self.lineage(index)) for index in range(len(self.nodes)))

    @cached_property
    def _last_readers(self) -> dict[int | None, int]:
        return {node.parent: index for index, node in enumerate(self.nodes)}

    def responses(self, spikes: Signal) -> list[Response]:
        """Run every node on every row, without votes or exits."""
        responses: list[Response] = []
        for node in self.nodes:
            given = spikes if node.parent is None else responses[node.parent].spikes
            responses.append(node.network.run(given))
        return responses

    def run(
        self,
        spikes: Signal,
        totals: F64,
        verdicts: I64,
        observe: Callable[[int, I64, Counts], None] | None = None,
    ) -> None:
        """Add the votes to `totals` (rows, classes), and fill `verdicts` (rows, 2).

        A row that takes an exit is dropped, so later nodes do no work on it. After each node that
        runs, `observe` gets its index, the rows that it ran on and the work that they took.
        """
        sources: dict[int | None, Signal] = {None: spikes}
        rows = np.arange(len(totals))
        for index, node in enumerate(self.nodes):
            given = sources[node.parent]
            response = node.network.run(given)
            scores = response.scores
            if scores.shape != (len(rows), totals.shape[1]):
                raise ValueError(f"Node {index} gave scores of shape {scores.shape}.")
            if node.hard:
                scores = np.eye(scores.shape[1], dtype=np.float32)[scores.argmax(axis=1)]
            staying = _vote(scores, node.weight, node.exit_margin, index, rows, totals, verdicts)
            if observe:
                observe(index, rows, node.network.count(given, response))
            if not len(staying):
                return
            sources[index] = response.spikes
            sources = {
                key: held if len(staying) == len(rows) else held.take(staying)
                for key, held in sources.items()
                if self._last_readers.get(key, -1) > index
            }
            rows = rows[staying]

    def __str__(self) -> str:
        children: dict[int | None, list[int]] = {}
        for index, node in enumerate(self.nodes):
            children.setdefault(node.parent, []).append(index)
        lines = ["input"]
        waiting = [(index, "") for index in reversed(children[None])]
        while waiting:
            index, indent = waiting.pop()
            node = self.nodes[index]
            is_last = index == children[node.parent][-1]
            lines.append(
                f"{indent}{'`' if is_last else '|'}-- node {index}: {node.network}, "
                f"vote {node.weight:.3g}, {node.ops:,.0f} ops"
                + ("" if node.reach is None else f", runs for {node.reach:.1%} of rows")
            )
            indent += "    " if is_last else "|   "
            waiting += [(child, indent) for child in reversed(children.get(index, []))]
        return "\n".join(lines)
