import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hybridsnn import InputError
from hybridsnn.arrays import read_only
from hybridsnn.spikes import Layout, Spikes
from hybridsnn.units import Tempotron
from hybridsnn.units.tempotron import kernels
from hybridsnn.units.tempotron.network import TempotronNetwork

PER_LOG_Z = 100 / math.log(5)
CELL = kernels.membrane(15, 3.75, PER_LOG_Z)


def as_z(times):
    return read_only(np.exp(np.array([times], float) / PER_LOG_Z).astype(np.float32))


def padded(weights):
    weights = np.reshape(weights, (len(weights), -1))
    return np.pad(weights, ((0, 0), (0, -weights.shape[1] % kernels.TILE))).astype(np.float32)


def respond(times, weights, cell=CELL):
    """Return each neuron's spike time and peak."""
    z, peaks = np.empty((2, 1, np.size(weights) // len(weights)), np.float32)
    kernels.respond(cell, padded(weights), as_z(times), z, peaks)
    return PER_LOG_Z * np.log(z[0]), peaks[0]


def change(times, weights, wanted, shunting=True):
    """Return the change of each neuron's weights after one step of size 1."""
    learned, n_neurons = padded(weights), np.size(weights) // len(weights)
    classes, label = np.zeros(n_neurons, np.int64), np.array([0 if wanted else 1])
    kernels.learn(CELL, learned, as_z(times), label, np.ones(1), classes, shunting)
    return (learned - padded(weights))[:, :n_neurons]


def on_a_grid(times, weights):
    """Return a fine grid of times, each input's kernel on it, and the potentials."""
    grid = np.union1d(np.arange(0, 160, 0.004), times[np.isfinite(times)])
    lag = (grid[:, None] - times).clip(min=0)
    shapes = 2.116535 * (np.exp(-lag / 15) - np.exp(-lag / 3.75))
    return grid, shapes, shapes @ weights


@pytest.mark.parametrize(
    ("times", "weights", "shunting", "peak", "spike", "kernel_values"),
    [
        ([0], [0.5], True, 0.5, np.inf, [1]),
        ([0, 5], [0.6, 0.5], True, 1.043478, 8.265102, [0.932736, 0.967673]),
        ([0, 3], [1, -2], True, 0.781852, np.inf, [0.781852, 0]),
        ([0, 5, 7], [0.8, 0.6, -1], False, 1.166373, 5.956959, [0.999959, 0.610678, 0]),
        ([0, 5, 7], [0.8, 0.6, -1], True, 1.166373, 5.956959, [0.936773, 0.962563, 0]),
    ],
)
@pytest.mark.parametrize("shift", [0, 400])
def test_worked_values(times, weights, shunting, peak, spike, kernel_values, shift):
    times, fires = np.add(times, shift), spike < np.inf
    assert_allclose(np.ravel(respond(times, weights)), [spike + shift, peak], rtol=5e-5)
    wrong, right = (change(times, weights, wanted, shunting) for wanted in (not fires, fires))
    assert_allclose(wrong[:, 0] * (-1 if fires else 1), kernel_values, atol=5e-5)
    assert not right.any()


@pytest.mark.parametrize(("tau_m", "tau_s"), [(15, 3.75), (1, 0.01), (10, 9.8), (200, 2)])
def test_one_spike_of_weight_one_peaks_at_one(tau_m, tau_s):
    cell = kernels.membrane(tau_m, tau_s, PER_LOG_Z)
    spikes, peaks = respond([0], [[0.9999, 1.00002]], cell)
    assert_allclose(peaks, [0.9999, 1.00002], rtol=1e-5)
    assert spikes[0] == np.inf
    assert spikes[1] == pytest.approx(cell.rise, rel=0.1)
    assert pytest.approx((6.931472, 2.116535)) == (CELL.rise, CELL.v0)


def test_equal_time_constants_are_refused():
    with pytest.raises(InputError, match="tau_m must be"):
        Tempotron(tau_m=5, tau_s=5)


@given(st.integers(0, 2**32 - 1), st.integers(1, 70), st.booleans())
def test_peaks_spikes_and_updates_match_a_fine_grid(seed, n_inputs, tied):
    rng = np.random.default_rng(seed)
    times = rng.integers(10, size=n_inputs) * 10.0 if tied else rng.uniform(0, 100, n_inputs)
    times[rng.random(n_inputs) < 0.2] = np.inf
    weights = rng.normal(0, 0.4, (n_inputs, 20))
    grid, shapes, v = on_a_grid(times, weights)
    spikes, peaks = respond(times, weights)
    assert_allclose(peaks, v.max(axis=0), atol=1e-4)
    clear = abs(peaks - 1) > 1e-3
    expected = np.where(v.max(axis=0) >= 1, grid[(v >= 1).argmax(axis=0)], np.inf)
    assert_allclose(spikes[clear], expected[clear], atol=0.01)
    missed = (peaks > 0.01) & (peaks < 0.999)
    at_peak = shapes[v.argmax(axis=0)].T
    assert_allclose(change(times, weights, wanted=True)[:, missed], at_peak[:, missed], atol=5e-3)


def test_a_neuron_that_never_rises_still_learns_but_not_from_silence():
    assert_allclose(change([0, 20], [-1, -1], wanted=True)[1], 1, rtol=1e-5)
    assert not change([np.inf, np.inf], [-1, -1], wanted=True).any()


@pytest.mark.parametrize(
    ("weights", "winner"),
    [
        ([1.1, 1.1, 9, 0], 0),  # most spikes
        ([1.1, 0, 1.2, 0], 1),  # then the higher mean peak
        ([0.1, 0.1, 0.3, 0], 1),  # also in silence
        ([0.5, 0, 0, 0.5], 0),  # then the first class
    ],
)
def test_the_decision_and_its_ties(weights, winner):
    network = TempotronNetwork(np.array([weights]), 2, 15, 3.75, 100)
    spikes = Spikes(as_z([0]), Layout(1, 1, 1))
    response = network.run(spikes)
    assert response.scores.argmax() == winner
    assert_array_equal(response.spikes.fired[0], np.array(weights) > 1)
    assert network.count(spikes, response).synaptic_ops == np.count_nonzero(weights)
