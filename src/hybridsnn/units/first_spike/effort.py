"""Nominal seconds for a first-spike layer's work, fitted to timings on one machine.

They turn a round's effort into a number of training steps without reading the clock, so that a
seed fixes the model and a round's candidates still finish at about the same time.
"""

from __future__ import annotations

from hybridsnn.arrays import F64, I32

_UNCACHED_WEIGHTS = 500_000  # in one field: this many, with their gradients, are all out of cache


def forward_effort(fields: I32, width: int, rates: F64, n_classes: int) -> float:
    """Return the effort of running one row, given each input's firing rate."""
    per_event, per_neuron = 0.9 + 0.008 * width, 0.2 + 0.011 * n_classes
    return 1e-9 * (20 + float(rates[fields].sum()) * per_event + len(fields) * width * per_neuron)


def training_effort(fields: I32, width: int, rates: F64, n_classes: int, batch: int) -> float:
    """Return the effort of learning from one row."""
    uncached = min(fields.shape[1] * width / _UNCACHED_WEIGHTS, 1)
    events = 0.18 * fields.size + float(rates[fields].sum()) * (
        1.15 + width * (0.017 + 0.02 * uncached)
    )
    neurons = len(fields) * width * (0.38 + 0.0175 * n_classes)
    step = 0.55 * width * (fields.size + len(fields) * n_classes)
    return 1e-9 * (20 + events + neurons + step / batch)
