"""The growth loop. It knows no particular unit and no particular boosting rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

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
    grown, weights = Grown(), job.training.weights
    history: list[Round] = []
    starts: dict[int | None, Network] = {}  # the latest network trained on each source
    while briefs := planner.next_round(grown, history):
        # Weights are updated here and not after the round, which may prove to be the last.
        if history and history[-1].accepted:
            weights, grown = boosting.reweigh(job, grown)
        if augmentation is None:
            grown = _with_cached_spikes(job, grown, [brief.parent for brief in briefs])
        number, began = len(history) + 1, clock()
        tempered = planner.temper(augmentation, briefs[0].effort)
        tasks = [
            Task(
                grown.feed(job.training, brief.parent, tempered),
                job.training.labels,
                job.training.n_classes,
                weights,
                draw_seed(job.seed, number, place),
                brief.ops,
                brief.effort,
                brief.seconds,
                starts.get(brief.parent),
                most_ops=planner.room(grown),
                unlabelled=grown.feed(job.unlabelled, brief.parent, tempered)
                if job.unlabelled
                else None,
                **planner.means(),
            )
            for place, brief in enumerate(briefs)
        ]
        on_progress = partial(_say_done, say, number)
        proposals = _try_pool(job, boosting, grown, briefs, tasks, planner.at_once, on_progress)
        candidates = tuple(
            Candidate(brief.parent, brief.unit, proposal.objective, proposal.accuracy, proposal.ops)
            for brief, proposal in zip(briefs, proposals, strict=True)
        )
        winner = candidates.index(min(candidates, key=_rank))
        accepted = boosting.admits(job, grown, proposals[winner])
        history.append(Round(candidates, winner, accepted, briefs[0].effort, clock() - began))
        say(f"round {number}: {_describe(proposals[winner], accepted, job.can_validate)}")
        if accepted:
            grown = proposals[winner]
        if job.inherit_weights:
            starts |= {tried.nodes[-1].parent: tried.nodes[-1].network for tried in proposals}
            if accepted:
                starts[len(grown.nodes) - 1] = grown.nodes[-1].network
        if grown.nodes and boosting.is_done(history):
            break
    return boosting.finish(job, grown), history


def _rank(candidate: Candidate) -> tuple[float, int]:
    """Of equals, the one on the earliest source wins."""
    return candidate.objective, -1 if candidate.parent is None else candidate.parent


def _with_cached_spikes(job: Job, grown: Grown, parents: Sequence[int | None]) -> Grown:
    """Hold the spikes of the pool's sources, as far as they fit, and let go of all others."""
    cache, room = {}, job.cache_bytes
    for key in dict.fromkeys(product((job.training, job.validation), parents)):
        feed = grown.feed(*key)
        if room > 0 and feed.bytes <= room:
            cache[key] = grown.cache.get(key) or feed.read_all(job.n_workers)
            room -= feed.bytes
    return replace(grown, cache=cache)


def _try_pool(
    job: Job,
    boosting: Boosting,
    grown: Grown,
    briefs: Sequence[Brief],
    tasks: Sequence[Task],
    at_once: int,
    on_progress: Callable[[float], None],
) -> list[Grown]:
    """Train the round's candidates, and return the tree that each would make."""

    def assess(place: int, network: Network) -> Grown:
        return boosting.assess(job, grown, briefs[place].parent, network, tasks[place].n_jobs)

    entries = [(brief.unit, task) for brief, task in zip(briefs, tasks, strict=True)]
    return train_pool(entries, assess, at_once, on_progress)


def _say_done(say: Callable[[str], None], number: int, share: float) -> None:
    say(f"round {number}: {share:.0%}")


def _describe(proposal: Grown, accepted: bool, held_out: bool) -> str:
    node = proposal.nodes[-1]
    source = "the input" if node.parent is None else f"node {node.parent}"
    verdict = f"kept as node {len(proposal.nodes) - 1}" if accepted else "not kept"
    return (
        f"{node.network} on {source}: {proposal.accuracy:.2%} on "
        f"{'validation' if held_out else 'training'} rows, {proposal.ops:,.0f} ops; {verdict}"
    )
