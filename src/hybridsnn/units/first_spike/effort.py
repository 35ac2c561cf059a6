"""Nominal seconds for a first-spike layer's work, fitted to timings on one machine.

They turn a round's effort into a number of training steps without reading the clock, so that a
seed fixes the model and a round's candidates still finish at about the same time.
"""

from __future__ import annotations

from hybridsnn.arrays import F64, I32

_CACHED_WEIGHTS = 100_000  # with their gradients and moments, more than this overflow the cache


def _cache_factor(fields: I32, width: int) -> float:
    return 1 + 0.6 * min(fields.size * width / _CACHED_WEIGHTS / 4, 1)


def forward_effort(fields: I32, width: int, rates: F64, n_classes: int) -> float:
    """Return the effort of running one row, given each input's firing rate."""
    events = float(rates[fields].sum())
    synapses = 0.13 * fields.size + events * (0.65 + 0.012 * width)
    neurons = len(fields) * width * (0.15 + 0.02 * n_classes)
    return 1e-9 * (20 + (synapses + neurons) * _cache_factor(fields, width))


def training_effort(fields: I32, width: int, rates: F64, n_classes: int, batch: int) -> float:
    """Return the effort of learning from one row."""
    step = 0.22e-9 * width * (fields.size + len(fields) * n_classes) * _cache_factor(fields, width)
    return 1.5 * forward_effort(fields, width, rates, n_classes) + step / batch
