"""The default boosting rule: calibrated soft votes, and nodes that must pay for their cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from hybridsnn.arrays import F64, softmax
from hybridsnn.errors import check_number
from hybridsnn.growth.calibration import fit_factors
from hybridsnn.growth.exits import choose_exits
from hybridsnn.growth.state import Boosting, Grown, Job, Round
from hybridsnn.tree import Node
from hybridsnn.units.base import Network

_LEAST_GAIN = 0.01  # in the objective, for each node that the tree already has
_REFUSALS = 2  # one may be the luck of the validation rows


@dataclass
class SoftBoosting(Boosting, name="soft"):
    """Minimises ln(validation log loss) + ops_price * ln(operations per decision).

    Parameters
    ----------
    focus : float
        The share of the sample weight that goes to the rows which the tree still doubts. The rest
        is spread evenly, so 0 turns reweighting off.
    ops_price : float
        At 0.04, a node that doubles the operations must cut the log loss by 3%.
    """

    focus: float = 0.8
    ops_price: float = 0.04

    def __post_init__(self) -> None:
        check_number("focus", self.focus, at_most=1, also=[0])
        check_number("ops_price", self.ops_price, also=[0])

    def most_rounds(self, asked: int | None, can_validate: bool) -> int | None:
        return asked if can_validate else 1

    def assess(
        self, job: Job, grown: Grown, parent: int | None, network: Network, n_jobs: int
    ) -> Grown:
        rows = job.validation
        outcome = grown.feed(rows, parent).evaluate(network, n_jobs, count=True)
        outcomes = (*grown.outcomes, outcome)
        if grown.nodes:
            so_far = _staged_logits(grown.nodes, [o.scores for o in grown.outcomes])[-1]
            kept, added = fit_factors([so_far, outcome.scores], rows).tolist()
            scale = kept * grown.nodes[-1].scale
        else:
            (scale,) = (added,) = fit_factors([outcome.scores], rows).tolist()
        nodes = (*grown.nodes, Node(network, parent, weight=added / scale, scale=scale))
        exits = choose_exits(
            _staged_logits(nodes, [o.scores for o in outcomes]),
            [o.ops for o in outcomes],
            rows,
            enabled=job.early_exit,
            max_ops=job.max_ops,
        )
        nodes = tuple(
            replace(node, exit_margin=margin / node.scale, reach=reach, ops=ops)
            for node, margin, reach, ops in zip(
                nodes, exits.margins, exits.reach, exits.node_ops, strict=True
            )
        )
        # A loss that the sample is too small to tell from zero is not worth lowering.
        loss = exits.log_loss + 1 / len(rows)
        objective = math.log(loss) + self.ops_price * math.log1p(exits.ops)
        usable = exits.within_budget and exits.reach[-1] > 0
        objective = objective if usable else math.inf
        return Grown(
            nodes, outcomes, objective, exits.accuracy, exits.ops, grown.memory, grown.cache
        )

    def admits(self, job: Job, grown: Grown, proposal: Grown) -> bool:
        return proposal.objective < grown.objective - _LEAST_GAIN * len(grown.nodes)

    def reweigh(self, job: Job, grown: Grown) -> tuple[F64, Grown]:
        rows, newest = job.training, grown.nodes[-1]
        outcome = grown.feed(rows, newest.parent).evaluate(newest.network, job.n_workers)
        totals = newest.weight * outcome.scores + (0 if grown.memory is None else grown.memory)
        right = softmax(newest.scale * totals, axis=0)[rows.labels, np.arange(len(rows))]
        # For a row that is right this is AdaBoost's exp(-margin / 2), but it never passes 1, so a
        # wrong label cannot take over.
        doubt = rows.weights * np.sqrt(1 - right + 1e-12)
        weights: F64 = (1 - self.focus) * rows.weights + self.focus * doubt / doubt.mean()
        return weights, replace(grown, memory=totals)

    def is_done(self, history: Sequence[Round]) -> bool:
        return sum(not past.accepted for past in history) >= _REFUSALS


def _staged_logits(nodes: Sequence[Node], scores: Sequence[F64]) -> list[F64]:
    totals = accumulate(node.weight * own for node, own in zip(nodes, scores, strict=True))
    return [node.scale * total for node, total in zip(nodes, totals, strict=True)]
