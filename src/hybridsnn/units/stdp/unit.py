"""The `STDP` unit: its settings, the unsupervised training, and the labelling that follows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from hybridsnn.arrays import F32, U8
from hybridsnn.errors import check_choice, check_number
from hybridsnn.jit import clock
from hybridsnn.threads import for_each_chunk
from hybridsnn.units.base import Task, Unit
from hybridsnn.units.stdp import kernels
from hybridsnn.units.stdp.kernels import FIRST_THRESHOLD, STEP, Plasticity
from hybridsnn.units.stdp.network import MOST_STEPS, MOST_TRIES, STDPNetwork

_MEAN_WEIGHT = 78 / 784
_MANY_ROWS = 10_000
_SHOWINGS_PER_NEURON = 50
_LABELLING_ROWS_PER_NEURON = 50
_ROWS_AT_ONCE = 128
_SPREAD = 0.65  # of the inputs that a usual row drives: the fewest that can hold all the weight
_CROWDED_THRESHOLDS = 20, 28  # mV
_TRAINING_SHARE = 0.65  # of a limited time; labelling takes the rest


def _most_weight(sample: U8) -> float:
    """Return the limit under which a neuron must spread its weights over much of a row's inputs.

    On MNIST's pixels this is about the published 1.
    """
    levels = sample.astype(float)
    driven = (levels.sum(axis=1) ** 2).sum() / max((levels**2).sum(), 1)
    return float(_MEAN_WEIGHT * sample.shape[1] / max(_SPREAD * driven, 1))


def _crowding(thresholds: F32) -> float:
    """Return how many times more spikes a layer should fire than one of 100 neurons.

    Similar neurons fire together, and to hold them to few spikes their thresholds would rise into
    saturation. Where thresholds stay low, the neurons differ, and more spikes would only be noise.
    """
    most = max(len(thresholds) / 100, 1)
    return math.pow(most, np.interp(thresholds.mean(), _CROWDED_THRESHOLDS, (0, 1)))


@dataclass
class STDP(Unit, name="stdp"):
    """Diehl and Cook's layer: Poisson input, lateral inhibition, and learning without labels.

    Labels only decide, afterwards, what each neuron's spikes vote for.

    Parameters
    ----------
    neurons : "auto" or int
        Excitatory neurons, each with an inhibitory one. "auto" is 100, and 400 from 10,000
        training rows (after the validation split), or 4 for each class if that is more.
    rule : {"triplet", "pair"}
    synapses : {"conductance", "current"}
    inhibition : float
        The weight from an inhibitory neuron to the excitatory ones. The published value is 17.
    epochs : "auto", "long" or int
        "auto" is one pass, but at least 5,000 showings and 50 for each neuron. From 10,000 rows,
        "long" is the three passes of Diehl and Cook.
    learning_rate : float
        A factor on the published steps. At 0 the weights stay random, and only thresholds adapt.
    max_weight : "auto" or float
        The limit of a weight, whose mean is 0.1; the steps scale with it. The published value is 1.
        "auto" is lower for dense input, and higher for sparse.
    threshold_step : float
        The millivolts by which a spike raises its neuron's threshold.
    anneal : bool
        Whether both kinds of step shrink towards the end, so that the last rows leave no mark.
    target_spikes : float or None
        In training, all thresholds also move together so that a showing brings about this many
        spikes from 100 neurons, and more from a larger layer whose neurons are alike. Without that,
        as published, they only rise, and a long training silences the layer.
    duration : float
        Milliseconds for which a row is shown.
    rest : float
        Milliseconds without input after each showing in training. With 0, as always in
        prediction, the neurons are reset instead.
    input_rate : float
        Input spikes per second, over all inputs. The gain is set so that training rows average it.
    equalise : bool
        Whether every row gets that rate, however faint or strong it is.
    tries : int
        The most showings of a row that brings fewer than five spikes. Each is stronger.
    readout : {"shares", "labels"}
        With "labels", a neuron has the one class that it answered most, and a class scores the mean
        count of its neurons. With "shares", a spike votes for classes as its neuron answered them.
    """

    image_encoder: ClassVar[str] = "level"

    neurons: int | Literal["auto"] = "auto"
    rule: str = "triplet"
    synapses: str = "conductance"
    inhibition: float = 26.0
    epochs: int | Literal["auto", "long"] = "auto"
    learning_rate: float = 2.5
    max_weight: float | Literal["auto"] = "auto"
    threshold_step: float = 0.06
    anneal: bool = True
    target_spikes: float | None = 24.0
    duration: float = 350.0
    rest: float = 0.0
    input_rate: float = 7000.0
    equalise: bool = True
    tries: int = MOST_TRIES
    readout: str = "shares"

    def __post_init__(self) -> None:
        check_number("neurons", self.neurons, at_most=65536, whole=True, also=["auto"])
        check_choice("rule", self.rule, ("triplet", "pair"))
        check_choice("synapses", self.synapses, ("conductance", "current"))
        check_number("inhibition", self.inhibition, at_most=1e4, also=[0])
        check_number("epochs", self.epochs, whole=True, also=["auto", "long"])
        check_number("learning_rate", self.learning_rate, at_most=100, also=[0])
        check_number("max_weight", self.max_weight, above=0.1, also=["auto"])
        check_number("threshold_step", self.threshold_step, at_most=10, also=[0])
        check_number("target_spikes", self.target_spikes, also=[None])
        check_number("duration", self.duration, above=STEP, at_most=MOST_STEPS * STEP)
        check_number("rest", self.rest, at_most=MOST_STEPS * STEP, also=[0])
        check_number("input_rate", self.input_rate, at_most=1e6)
        for name in "anneal", "equalise":
            check_choice(name, getattr(self, name), (True, False))
        check_number("tries", self.tries, at_most=MOST_TRIES, whole=True)
        check_choice("readout", self.readout, ("shares", "labels"))

    def train(self, task: Task) -> STDPNetwork:
        rng, deadline = np.random.default_rng(task.seed), clock() + task.seconds
        sample = task.source.read(rng.permutation(len(task.source))[:1000]).levels
        network = self._untrained(task, sample, rng)
        network = self._learn(
            replace(task, seconds=_TRAINING_SHARE * task.seconds), network, sample, rng
        )
        return replace(network, votes=self._votes(task, network, deadline, rng))

    def _untrained(self, task: Task, sample: U8, rng: np.random.Generator) -> STDPNetwork:
        source, n_spikes = task.source, self.input_rate * self.duration / 1000
        n = self.neurons
        if n == "auto":
            n = 100 if len(source) + len(task.unlabelled or ()) < _MANY_ROWS else 400
            n = int(
                max(min(max(n, 4 * task.n_classes), task.most_ops / n_spikes / 1.2), task.n_classes)
            )
        weights = rng.random((source.layout.n_channels, n)) + 0.01
        weights *= _MEAN_WEIGHT / weights.mean(axis=0)
        gain = n_spikes if self.equalise else n_spikes / max(sample.sum(axis=1).mean(), 1)
        return STDPNetwork(
            weights.astype(np.float32),
            np.full(n, FIRST_THRESHOLD, np.float32),
            np.zeros((n, task.n_classes), np.float32),
            self.synapses == "conductance",
            self.inhibition,
            round(self.duration / STEP),
            gain,
            self.equalise,
            self.tries,
        )

    def _learn(
        self, task: Task, network: STDPNetwork, sample: U8, rng: np.random.Generator
    ) -> STDPNetwork:
        (n_inputs, n), n_labelled = network.weights.shape, len(task.source)
        most_weight = _most_weight(sample) if self.max_weight == "auto" else self.max_weight
        rule = Plasticity(
            np.float32(self.learning_rate * most_weight),
            self.rule == "triplet",
            np.float32(self.threshold_step),
            np.float32(self.target_spikes or 0),
            np.float32(_MEAN_WEIGHT * n_inputs),
            np.float32(most_weight),
            round(self.rest / STEP),
        )
        weights = np.append(task.weights, np.ones(len(task.unlabelled or ())))
        n_showings = max(len(weights), _SHOWINGS_PER_NEURON * max(n, 100))
        if not isinstance(self.epochs, str):
            n_showings = self.epochs * len(weights)
        elif self.epochs == "long" and len(weights) >= _MANY_ROWS:
            n_showings = 3 * len(weights)
        batches = replace(task, weights=weights).batches(_ROWS_AT_ONCE, rng, resample=True)
        circuit, levels = network.circuit(), np.empty((_ROWS_AT_ONCE, n_inputs), np.uint8)
        state = kernels.resting_state(circuit)
        for done in task.schedule(-(-n_showings // _ROWS_AT_ONCE)):
            rows = next(batches)[0]
            for source, own, first in (
                (task.source, rows < n_labelled, 0),
                (task.unlabelled, rows >= n_labelled, n_labelled),
            ):
                if source and own.any():
                    levels[own] = source.read(rows[own] - first, rng).levels
            left = np.float32(min(1.5 * (1.02 - done), 1) if self.anneal else 1)
            # Weights settle first. A neuron whose threshold could not follow them would take over.
            now = rule._replace(
                rate=left**2 * rule.rate,
                threshold_step=left * rule.threshold_step,
                target_spikes=rule.target_spikes * np.float32(_crowding(circuit.thresholds[:n])),
            )
            network.show(circuit, now, state, levels, rng.integers(2**62, size=len(rows)))
        return replace(network, weights=circuit.weights[:, :n], thresholds=circuit.thresholds[:n])

    def _votes(
        self, task: Task, network: STDPNetwork, deadline: float, rng: np.random.Generator
    ) -> F32:
        """Record the frozen layer's answers to training rows, and return what its spikes mean."""
        n = len(network.votes)
        n_rows = min(max(_LABELLING_ROWS_PER_NEURON * n, 50 * task.n_classes), len(task.source))
        # Rows of rare classes are more likely to be picked, and then weigh less.
        chances = (n_rows / task.n_classes / np.bincount(task.labels)[task.labels]).clip(max=1)
        chances = np.ones_like(chances) if n_rows == len(task.source) else chances
        rows = rng.permutation(np.flatnonzero(rng.random(len(chances)) < chances))
        counts, classes = np.zeros((len(rows), n), np.uint8), np.zeros((len(rows), task.n_classes))

        def record(chunk: slice) -> None:
            task.report(1.0)
            if chunk.start == 0 or clock() < deadline:
                own = rows[chunk]
                counts[chunk] = network.run(task.source.read(own)).spikes.levels
                classes[np.arange(chunk.start, chunk.stop), task.labels[own]] = (
                    task.weights[own] / chances[own]
                )

        for_each_chunk(record, len(rows), 4 * _ROWS_AT_ONCE, task.n_jobs)
        answers = np.stack(
            [(counts[own > 0].T * own[own > 0]).sum(axis=1) for own in classes.T], axis=1
        )
        if self.readout == "shares":
            # A rare class has few neurons to itself, and would be outvoted on those that it shares.
            answers /= np.bincount(task.labels, minlength=task.n_classes).clip(min=1) ** 0.75
            return np.asarray(
                answers / answers.sum(axis=1, keepdims=True).clip(min=1e-12), np.float32
            )
        means = answers / classes.sum(axis=0).clip(min=1e-12)
        members = np.eye(task.n_classes)[means.argmax(axis=1)] * means.any(axis=1, keepdims=True)
        return np.asarray(members / members.sum(axis=0).clip(min=1), np.float32)
