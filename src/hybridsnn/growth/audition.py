"""Deciding on validation rows which augmentation, if any, suits the data."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from hybridsnn.encoders.base import Augmentation
from hybridsnn.growth.calibration import fit_factors, log_loss
from hybridsnn.growth.plan import Planner
from hybridsnn.growth.pool import draw_seed, train_pool
from hybridsnn.growth.sources import Feed
from hybridsnn.growth.state import Job
from hybridsnn.units.base import Network, Task

_ROWS, _FEWEST_ROWS = 5000, 500
_EPOCHS = 30
_FEWEST_PRESENTATIONS = 60_000
_SHARE_OF_TIME = 0.12


def choose_augmentation(job: Job, planner: Planner) -> Augmentation | None:
    """Train a small network with each augmentation and with none; return the best one.

    The networks see only a sample of the rows, so that they overfit, and augmentation can show
    its worth, in a fraction of a round's time.
    """
    options = [None, *job.training.code.augmentations()]
    if len(options) == 1 or not job.can_validate or planner.epochs(planner.time_left()) < 2:
        return None
    n_rows = min(_ROWS, len(job.training))
    effort = planner.row_effort * max(_EPOCHS * n_rows, _FEWEST_PRESENTATIONS)
    allowed = _SHARE_OF_TIME * planner.time_left()
    if effort * math.ceil(len(options) / planner.at_once) > allowed:
        options = options[:2]
        effort = min(effort, allowed / math.ceil(2 / planner.at_once))
        n_rows = min(n_rows, max(int(effort / planner.row_effort / _EPOCHS), _FEWEST_ROWS))
    rng = np.random.default_rng(draw_seed(job.seed, 0))
    rows, held = job.training.sample(n_rows, rng), job.validation.sample(2 * n_rows, rng)

    def judge(_: int, network: Network) -> float:
        scores = Feed(held).evaluate(network, task.n_jobs).scores
        return log_loss(fit_factors([scores], held) * scores, held)

    unit = job.unit.variants(rows.code.layout)[0]
    seconds = _SHARE_OF_TIME * planner.time_left()
    task = Task(
        Feed(rows),
        rows.labels,
        rows.n_classes,
        rows.weights,
        job.seed,
        planner.first_ops,
        effort,
        seconds,
        **planner.means(),
    )
    entries = [
        (unit, replace(task, source=Feed(rows, (), option), fill=False)) for option in options
    ]
    return options[int(np.argmin(train_pool(entries, judge, planner.at_once, lambda _: None)))]
