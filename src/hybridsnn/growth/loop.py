"""The growth loop. It knows no particular unit and no particular boosting rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hybridsnn.arrays import F64
from hybridsnn.encoders.base import Augmentation
from hybridsnn.growth.plan import Planner
from hybridsnn.growth.pool import draw_seed, train_pool
from hybridsnn.growth.state import Boosting, Brief, Candidate, Grown, Job, Round
from hybridsnn.jit import clock
from hybridsnn.units.base import Network, Task


def grow(
    job: Job,
    boosting: Boosting,
    planner: Planner,
    augmentation: Augmentation | None,
    say: Callable[[str], None],
) -> tuple[Grown, list[Round]]:
    """Add the best of a pool of candidates, round after round, until that no longer pays."""
    rows, grown = job.training, Grown()
    history: list[Round] = []
    weights, totals = rows.weights, np.zeros((rows.n_classes, len(rows)))
    while briefs := planner.next_round(grown, history):
        # Weights are updated here and not after the round, which may prove to be the last.
        if history and history[-1].accepted:
            newest = grown.nodes[-1]
            outcome = grown.feed(rows, newest.parent).evaluate(newest.network, job.n_workers)
            totals += newest.weight * outcome.scores
            weights = boosting.reweigh(rows, grown, totals)
        number, began = len(history) + 1, clock()
        tempered = planner.temper(augmentation, briefs[0].effort)
        proposals = _try_pool(job, boosting, grown, briefs, weights, tempered, number, say)
        winner = int(np.argmin([proposal.objective for proposal in proposals]))
        accepted = boosting.admits(grown, proposals[winner])
        candidates = tuple(
            Candidate(brief.parent, brief.unit, proposal.objective, proposal.accuracy, proposal.ops)
            for brief, proposal in zip(briefs, proposals, strict=True)
        )
        history.append(Round(candidates, winner, accepted, briefs[0].effort, clock() - began))
        say(f"round {number}: {_describe(proposals[winner], accepted, job.can_validate)}")
        if accepted:
            grown = proposals[winner]
        if grown.nodes and boosting.is_done(history):
            break
    return grown, history


def _try_pool(
    job: Job,
    boosting: Boosting,
    grown: Grown,
    briefs: Sequence[Brief],
    weights: F64,
    augmentation: Augmentation | None,
    number: int,
    say: Callable[[str], None],
) -> list[Grown]:
    """Train the round's candidates, and return the tree that each would make."""
    rows = job.training

    def task(place: int, brief: Brief) -> Task:
        source = grown.feed(rows, brief.parent, augmentation)
        seed = draw_seed(job.seed, number, place)
        budget = brief.ops, brief.effort, brief.seconds
        return Task(source, rows.labels, rows.n_classes, weights, seed, *budget)

    def assess(place: int, network: Network) -> Grown:
        return boosting.assess(job, grown, briefs[place].parent, network)

    entries = [(brief.unit, task(place, brief)) for place, brief in enumerate(briefs)]
    return train_pool(
        entries, assess, job.n_workers, lambda done: say(f"round {number}: {done:.0%}")
    )


def _describe(proposal: Grown, accepted: bool, held_out: bool) -> str:
    node = proposal.nodes[-1]
    source = "the input" if node.parent is None else f"node {node.parent}"
    verdict = f"kept as node {len(proposal.nodes) - 1}" if accepted else "not kept"
    return (
        f"{node.network} on {source}: {proposal.accuracy:.2%} on "
        f"{'validation' if held_out else 'training'} rows, {proposal.ops:,.0f} ops; {verdict}"
    )
