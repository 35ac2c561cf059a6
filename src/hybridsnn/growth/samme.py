"""The boosting rule of Shen et al.: SAMME with hard votes, score enhancement and a gate."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hybridsnn.arrays import F64, softmax
from hybridsnn.errors import check_choice
from hybridsnn.growth.calibration import fit_factors
from hybridsnn.growth.sources import Outcome
from hybridsnn.growth.state import Boosting, Grown, Job
from hybridsnn.tree import Node, with_certain_exits
from hybridsnn.units.base import Network

_USUAL_ROUNDS = 10
_DIVISORS: dict[str, Callable[[int], float]] = {
    "none": lambda m: 1.0,
    "e*ln10": lambda m: math.e * math.log(10),
    "ln10/m": lambda m: math.log(10) / m,
    "e*ln10/m": lambda m: math.e * math.log(10) / m,
}


@dataclass
class SAMME(Boosting, name="samme"):
    """The candidate with the least weighted training error wins, and votes for one class.

    Node m's vote is (ln((1 - error) / error) + ln(classes - 1)) / es(m), and the weight of each row
    that it gets wrong is multiplied by exp(vote). Without `max_rounds`, there are ten rounds.

    Parameters
    ----------
    enhancement : {"none", "e*ln10", "ln10/m", "e*ln10/m"}
        The divisor es(m). The last two give later nodes more say.
    enhance_weights : bool
        Whether the divisor applies to the sample weights too, or only to the votes.
    gate : {"off", "no-worse", "better"}
        What a winner must do to validation accuracy to join. With a gate, the finished tree is cut
        back to its shortest best beginning.
    """

    enhancement: str = "none"
    enhance_weights: bool = True
    gate: str = "off"

    def __post_init__(self) -> None:
        check_choice("enhancement", self.enhancement, _DIVISORS)
        check_choice("enhance_weights", self.enhance_weights, (True, False))
        check_choice("gate", self.gate, ("off", "no-worse", "better"))

    def most_rounds(self, asked: int | None, can_validate: bool) -> int:
        return asked or _USUAL_ROUNDS

    def assess(
        self, job: Job, grown: Grown, parent: int | None, network: Network, n_jobs: int
    ) -> Grown:
        rows = job.training
        held = grown.feed(job.validation, parent).evaluate(network, n_jobs, count=True)
        trained = grown.feed(rows, parent).evaluate(network, n_jobs) if job.can_validate else held
        wrong = trained.scores.argmax(axis=0) != rows.labels
        # Weights are kept as logarithms: one round can multiply them by billions.
        log_weights = np.log(rows.weights) if grown.memory is None else grown.memory
        error = float(softmax(log_weights, axis=0)[wrong].sum())
        bounded = min(max(error, 0.5 / len(rows)), 1 - 1e-9)
        plain = math.log((1 - bounded) / bounded * (rows.n_classes - 1))
        vote = plain / _DIVISORS[self.enhancement](len(grown.nodes) + 1)

        own_ops = float(held.ops.mean())
        node = Node(network, parent, max(vote, 0.0), reach=1.0, ops=own_ops, hard=True)
        # Each outcome holds the tree's totals up to its node.
        totals = grown.outcomes[-1].scores.copy() if grown.nodes else np.zeros_like(held.scores)
        totals[held.scores.argmax(axis=0), np.arange(len(job.validation))] += node.weight
        earlier = grown.outcomes if self.gate != "off" else ()
        usable = plain > 1e-9 and grown.ops + own_ops <= job.max_ops
        return Grown(
            nodes=(*grown.nodes, node),
            outcomes=(*earlier, Outcome(totals, np.empty(0))),
            objective=error if usable else math.inf,
            accuracy=job.validation.accuracy(totals),
            ops=grown.ops + own_ops,
            memory=log_weights + wrong * (vote if self.enhance_weights else plain),
            cache=grown.cache,
        )

    def admits(self, job: Job, grown: Grown, proposal: Grown) -> bool:
        if math.isinf(proposal.objective):
            return False
        if self.gate == "off" or not grown.nodes:
            return True
        gain = proposal.accuracy - grown.accuracy
        return gain > 1e-12 if self.gate == "better" else gain > -1e-12

    def reweigh(self, job: Job, grown: Grown) -> tuple[F64, Grown]:
        assert grown.memory is not None
        return len(job.training) * softmax(grown.memory, axis=0), grown

    def finish(self, job: Job, grown: Grown) -> Grown:
        accuracies = np.round([job.validation.accuracy(o.scores) for o in grown.outcomes], 12)
        best = int(accuracies.argmax())
        nodes = grown.nodes if self.gate == "off" else grown.nodes[: best + 1]
        all_votes = sum(node.weight for node in nodes)
        (factor,) = fit_factors([grown.outcomes[best].scores / all_votes], job.validation).tolist()
        # A row that leaves early is scored by its share of the votes cast so far.
        cast = np.cumsum([node.weight for node in nodes]).tolist()
        nodes = tuple(
            replace(n, scale=factor / votes) for n, votes in zip(nodes, cast, strict=True)
        )
        return Grown(
            with_certain_exits(nodes) if job.early_exit else nodes, accuracy=float(accuracies[best])
        )
