"""The STDP layer: its dynamics against Brian2, its input, and what training makes of it."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from hybridsnn import CovDenseSNNClassifier, HybridSNNClassifier
from hybridsnn.spikes import Layout, Levels
from hybridsnn.units import STDP
from hybridsnn.units.stdp import kernels
from hybridsnn.units.stdp.network import FROZEN, STDPNetwork
from hybridsnn.units.stdp.poisson import Input, draw_spikes

BRIAN2 = dict(np.load(Path(__file__).parent / "fixtures" / "brian2.npz"))


def network(synapses="conductance", **changes):
    fields = {"inhibition": 17, "steps": 700, "gain": 2000, "equalise": True, "tries": 20} | changes
    return STDPNetwork(
        BRIAN2["weights"], np.full(20, 13), np.eye(20, 2), synapses == "conductance", **fields
    )


def fit(data, **settings):
    model = CovDenseSNNClassifier(STDP(**settings), encoder="level", augment=False, random_state=0)
    return model.fit(*data)


@pytest.mark.parametrize("case", ["triplet conductance", "pair conductance", "triplet current"])
def test_spikes_and_weights_are_brian2s(case):
    rule, synapses = case.split()
    steps, channels = np.nonzero(BRIAN2["fired"])
    spikes = Input(
        np.searchsorted(steps, np.arange(701)).astype(np.int32), channels.astype(np.int32)
    )
    learning = FROZEN._replace(
        rate=np.float32(1), triplet=rule == "triplet", threshold_step=np.float32(0.05)
    )
    times, neurons = BRIAN2[f"{case} spikes"]
    assert len(times) > 20
    # Counts up to each spike, and up to the step before it, fix every spike's time.
    for end in sorted({*times, *(times + 1), 700}):
        circuit = network(synapses).circuit()
        state = kernels.resting_state(circuit)
        n_inhibitory = kernels.present(circuit, learning, state, spikes, end)
        assert_array_equal(state.counts[:20], np.bincount(neurons[times < end], minlength=20))
    assert n_inhibitory == BRIAN2[f"{case} inhibitory"]
    assert abs(BRIAN2[f"{case} weights"] - BRIAN2["weights"]).max() > 0.01
    assert_allclose(circuit.weights[:, :20], BRIAN2[f"{case} weights"], atol=1e-5)


def test_input_is_poisson_and_keyed_by_the_row():
    levels = np.array([0, 10, 255], np.uint8)
    draws = [draw_spikes(levels, 0.1, 50, salt) for salt in range(3000)]
    counts = np.array([np.bincount(own.channels, minlength=3) for own in draws])
    assert_allclose(counts.mean(axis=0), [0, 1, 25.5], rtol=0.05)
    assert_allclose(counts.var(axis=0), [0, 1, 25.5], rtol=0.1)
    assert stats.chisquare(sum(np.diff(own.starts) for own in draws)).pvalue > 0.01
    assert_array_equal(draw_spikes(levels, 0.1, 50, 7).starts, draws[7].starts)


def test_a_faint_row_is_shown_again_but_not_for_ever():
    rows = Levels(np.repeat([[255], [20], [1], [0]], 60, axis=1).astype(np.uint8), Layout(1, 1, 60))
    weak = network(gain=0.1, equalise=False)
    response = weak.run(rows)
    tries = weak.count(rows, response).neuron_updates / (700 * 2 * 20)
    assert tries[0] == 1 < tries[1] < tries[2] == 20
    assert tries[3] == 0
    assert (response.spikes.levels.sum(axis=1) >= 5).tolist() == [True, True, False, False]
    assert np.isfinite(response.scores).all()


@pytest.mark.parametrize("changes", [{"steps": 0.5}, {"tries": 0}, {"gain": np.inf}])
def test_unusable_constants_are_refused(changes):
    with pytest.raises(ValueError, match=r"too short|gain"):
        network(**changes)


def test_counts_follow_the_spikes():
    rows, layer = Levels(np.full((1, 60), 99, np.uint8), Layout(1, 1, 60)), network()
    circuit, spikes = layer.circuit(), draw_spikes(rows.levels[0], 2000 / 60 / 99, 700, 0)
    state = kernels.resting_state(circuit)
    n_inhibitory = kernels.present(circuit, FROZEN, state, spikes, 700)
    n_in, n_out = len(spikes.channels), int(state.counts.sum())
    counts = layer.count(rows, layer.run(rows))
    assert counts.spikes == n_in + n_out + n_inhibitory
    assert counts.ops == 20 * n_in + n_out + 19 * n_inhibitory + int(state.counts[:2].sum())
    assert counts.ops < layer.worst_case.ops


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"rule": "pair", "learning_rate": 0.3},
        {"rest": 150},
        {"synapses": "current"},
        {"readout": "labels"},
    ],
)
def test_learning_beats_random_weights(digits, settings):
    model = fit(digits.train, **settings)
    assert_allclose(model.tree_.nodes[0].network.weights.sum(axis=0), 64 * 78 / 784, rtol=1e-4)
    frozen = fit(digits.train, **settings | {"learning_rate": 0})
    assert model.score(*digits.test) > max(frozen.score(*digits.test) + 0.1, 0.6)


def test_labels_play_no_part_in_the_weights(digits):
    X, y = digits.train
    models = [
        CovDenseSNNClassifier(STDP(16), encoder="level", validation_fraction=0, random_state=0).fit(
            X, own
        )
        for own in (y, np.roll(y, 1))
    ]
    assert_array_equal(*(model.tree_.nodes[0].network.weights for model in models))


def test_a_long_training_does_not_silence_the_layer(digits):
    counts = fit(digits.train, neurons=10, epochs=6).transform(digits.test.x)
    assert 15 < counts.sum(axis=1).mean() < 35
    assert counts.any(axis=0).all()


def test_stdp_nodes_are_boosted_and_have_children(digits):
    model = HybridSNNClassifier(STDP(40), max_rounds=3, augment=False, random_state=0).fit(
        *digits.train
    )
    first, *_, last = ((own == digits.test.y).mean() for own in model.staged_predict(digits.test.x))
    assert last > first
    assert any(tried.parent == 0 and tried.accuracy > 0.6 for tried in model.history_[1].candidates)
