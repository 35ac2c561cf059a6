"""Planning for units whose candidates are costly: a few rounds, each with its share of the time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from hybridsnn.encoders.base import Augmentation
from hybridsnn.growth.plan import Planner
from hybridsnn.growth.sources import Feed
from hybridsnn.growth.state import Brief, Grown, Job, Round
from hybridsnn.jit import clock
from hybridsnn.units.base import Ladder

_TRAINING_SHARE = 0.98  # of a round's time; judging the candidates takes the rest


def planner_for(job: Job) -> Planner:
    """Return the planner that follows the unit's own ladder, if it has one."""
    rows, seconds = job.training, job.deadline - clock()
    ladder = job.unit.ladder(Feed(rows), rows.device, seconds, job.max_rounds or math.inf)
    return Planner(job) if ladder is None else LadderPlanner(job, ladder)


class LadderPlanner(Planner):
    """Climbs one rung a round, whether or not the last winner joined. Candidates take turns."""

    def __init__(self, job: Job, ladder: Ladder) -> None:
        super().__init__(job)
        self._ladder, self.at_once = ladder, 1
        self.row_effort, self.first_ops = ladder.row_effort, job.max_ops

    def means(self) -> dict[str, Any]:
        job = self._job
        fill = math.isfinite(job.deadline)
        return {"device": job.training.device, "n_jobs": job.n_workers, "fill": fill}

    def temper(self, augmentation: Augmentation | None, effort: float) -> Augmentation | None:
        return augmentation  # Only the unit knows how many epochs the effort buys.

    def _briefs(self, grown: Grown, history: Sequence[Round], rounds_left: float) -> list[Brief]:
        job, rungs = self._job, self._ladder.rungs
        step = len(history) - next((i for i, r in enumerate(history) if r.accepted), len(history))
        if step >= len(rungs) and job.max_rounds is None:
            return []
        rung = rungs[min(step, len(rungs) - 1)]
        pool = self._pool(grown, history)
        if job.pool_size is not None:
            raw = [entry for entry in pool if entry[0] is None] or [(None, self._variants[0])]
            children = [entry for entry in pool if entry[0] is not None]
            pool = (children if rung.children or step >= len(rungs) else []) + raw

        effort, seconds = self._ladder.effort * rung.share / len(pool), math.inf
        if math.isfinite(job.deadline):
            if grown.nodes and self.epochs(self.time_left()) < 1:
                return []
            later = sum(other.share for other in rungs[step + 1 :])
            part = _TRAINING_SHARE * rung.share / (rung.share + later) / len(pool)
            effort = seconds = max(part * self.time_left(), 0.02)
        if grown.nodes:
            ops = self.room(grown)
        else:
            ops = (0.9 if len(rungs) == 1 else 0.5) * job.max_ops * 0.5 ** len(history)
        return [Brief(parent, unit, ops, effort, seconds) for parent, unit in pool]
