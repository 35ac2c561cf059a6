"""The dense LIF layer: its kernels against autograd, and series of unequal length."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from hybridsnn import HybridSNNClassifier, InputError, load
from hybridsnn.inputs import pad_series
from hybridsnn.spikes import ENDED, Currents, Layout, Trains
from hybridsnn.units import LIF
from hybridsnn.units.lif.kernels import Parameters, add_gradients
from hybridsnn.units.lif.network import LIFNetwork


def random_parameters(rng, n, recurrent):
    shapes = (19 + n * recurrent, n), (n,), (3, n), (3,)
    arrays = [rng.normal(0, 0.15, shape).astype(np.float32) for shape in shapes]
    return Parameters(*arrays, np.float32([0.8]))


def random_trains(rng, n_rows=6, steps=9):
    x = (rng.integers(-3, 4, (n_rows, steps, 19)) * (rng.random((n_rows, steps, 19)) < 0.5)).astype(
        np.int8
    )
    for row in x[1:]:
        row[rng.integers(1, steps + 1) :] = ENDED
    return x


def simulate(p, x):
    """Return one row's spikes, with a surrogate gradient."""
    v = spikes = torch.zeros_like(p.bias)
    trains = []
    for step in torch.tensor(x[x[:, 0] != ENDED]).double():
        u = p.leak * v + torch.cat([step, spikes])[: len(p.weights)] @ p.weights + p.bias
        smooth = torch.atan(np.pi * (u - 1)) / np.pi
        spikes, v = (u > 1) + (smooth - smooth.detach()), u * (u <= 1)
        trains.append(spikes)
    return torch.stack(trains)


def as_tensors(p):
    return Parameters(*(torch.tensor(own).double().requires_grad_() for own in p))


@pytest.mark.parametrize(
    ("n", "recurrent", "steady"), [(160, True, False), (32, False, False), (64, True, True)]
)
def test_gradients_are_autograds(n, recurrent, steady):
    rng = np.random.default_rng(0)
    p, x, labels = random_parameters(rng, n, recurrent), random_trains(rng), rng.integers(3, size=6)
    x = x[:, :1].copy() if steady else x
    gradients, exact, loss = Parameters(*map(np.zeros_like, p)), as_tensors(p), 0
    add_gradients(p, p.weights[19:].T.copy(), x, steady, 9, labels, 0.3, gradients)
    for row, label in zip(x.repeat(9 if steady else 1, axis=1), labels, strict=True):
        rates = simulate(exact, row).mean(0)
        loss += (
            0.15 * (rates**2).sum() - (exact.readout @ rates + exact.offsets).log_softmax(0)[label]
        )
    for ours, theirs in zip(gradients, torch.autograd.grad(loss, exact), strict=True):
        assert theirs.abs().max() > 0.01
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("form", [Trains, Currents])
def test_spikes_and_counts_match_a_plain_loop(form):
    rng = np.random.default_rng(1)
    p, x = random_parameters(rng, 32, True), random_trains(rng)
    p.weights[rng.random(p.weights.shape) < 0.2] = 0
    network, rows = (
        LIFNetwork(*p[:4], 0.8, 19, False, form is Currents, 9),
        form(x, Layout(1, 1, 19)),
    )
    response = network.run(rows)
    counts, fan_out = network.count(rows, response), (p.weights != 0).sum(axis=1)
    for index, row in enumerate(x):
        spikes = simulate(as_tensors(p), row).detach().numpy()
        assert_array_equal(response.spikes.values[index, : len(spikes)], spikes)
        events = abs(row[: len(spikes)])
        fed = ((events > 0 if form is Currents else events) @ fan_out[:19]).sum()
        assert counts.ops[index] == fed + (spikes[:-1] @ fan_out[19:]).sum() + 3 * spikes.sum()
        assert counts.macs[index] == (fed if form is Currents else 0)


def test_a_neuron_resets_to_zero_and_needs_more_than_the_threshold():
    network = LIFNetwork(
        np.full((1, 32), 0.25), np.zeros(32), np.ones((2, 32)), np.zeros(2), 0.5, 1, False, True, 8
    )
    # u = 1, 1.25, 0.75, 3.375, 1, -0.5, 1, 1.25
    x = Currents(np.int8([4, 3, 3, 12, 4, -4, 5, 3]).reshape(1, 8, 1), Layout(1, 1, 1))
    assert network.run(x).spikes.values[0, :, 0].tolist() == [0, 1, 0, 1, 0, 0, 0, 1]


def ordered_pulses(n_rows, seed, scale=1.0):
    """Each row has a pulse on both channels, and its class says which comes first."""
    rng = np.random.default_rng(seed)
    labels, series = rng.integers(2, size=n_rows), []
    for label in labels:
        x, start = rng.normal(0, 0.1, (2, rng.integers(20, 40))), rng.integers(8)
        x[label, start : start + 3] += 1
        x[1 - label, start + 6 : start + 9] += 1
        series.append(scale * (x + 5))
    return series, labels


@pytest.fixture(scope="module")
def pulses():
    return HybridSNNClassifier(max_rounds=2, random_state=0, verbose=0).fit(*ordered_pulses(200, 0))


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_order_of_events_is_learned_at_any_scale(scale):
    model = HybridSNNClassifier(LIF(32), max_rounds=1, random_state=0).fit(
        *ordered_pulses(200, 0, scale)
    )
    assert model.score(*ordered_pulses(100, 1, scale)) > 0.95


def test_a_series_answer_does_not_depend_on_the_others_lengths(pulses, tmp_path):
    series, labels = ordered_pulses(40, 1)
    assert pulses.input_kind_ == "series"
    assert pulses.score(series, labels) > 0.95
    alone = np.concatenate([pulses.predict_proba([own]) for own in series])
    assert_array_equal(pulses.predict_proba([*series, np.full((2, 500), 5.0)])[:-1], alone)
    assert_allclose(pulses.cost(series).ops, np.mean([pulses.cost([own]).ops for own in series]))
    assert_array_equal(pulses.predict_proba(pd.Series(series)[3:4]), alone[3:4])
    pulses.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict_proba(series), alone)


def test_bad_series_are_explained(pulses):
    series, _ = ordered_pulses(3, 1)
    with pytest.raises(InputError, match=r"takes \(rows, 2, time\)"):
        pulses.predict([own[:1] for own in series])
    with pytest.raises(InputError, match="same number of channels"):
        pulses.predict([series[0], series[1].T])
    with pytest.raises(InputError, match=r"NaN at index \(1, 0, 0\)"):
        pulses.predict([series[0], series[1][:, :0]])
    with pytest.raises(InputError, match="FirstSpike cannot read series"):
        HybridSNNClassifier("first-spike").fit(series, [0, 1, 0])
    series[2][1, 4] = np.nan
    with pytest.raises(InputError, match=r"NaN at index \(2, 1, 4\)"):
        pulses.predict(series)


def test_rasters_count_as_spikes():
    series, labels = ordered_pulses(100, 0)
    rasters = np.array([own[:, :20] > 5.5 for own in series])
    model = HybridSNNClassifier(LIF(32), max_rounds=1, random_state=0).fit(rasters, labels)
    assert model.score(rasters, labels) > 0.95
    assert model.cost(rasters).macs == 0
    with pytest.raises(InputError, match="trained on spikes"):
        model.predict(rasters * 50)
    assert_array_equal(model.predict_proba(rasters.astype(float)), model.predict_proba(rasters))


@pytest.mark.parametrize("shape", [(-1, 8, 8), (-1, 64)])
def test_images_and_tables(digits, shape):
    (X, y), (X_test, y_test) = digits
    model = HybridSNNClassifier(LIF(epochs=20), max_rounds=2, augment=False, random_state=0).fit(
        X.reshape(shape), y
    )
    assert model.score(X_test.reshape(shape), y_test) > 0.9
    assert any(
        tried.parent == 0 and tried.accuracy > 0.85 for tried in model.history_[1].candidates
    )


def test_a_huge_learning_rate_leaves_the_weights_finite():
    model = HybridSNNClassifier(LIF(32, learning_rate=1), max_rounds=1, random_state=0)
    series, labels = ordered_pulses(24, 0)
    series = [np.tile(own, 30) for own in series]
    assert np.isfinite(
        model.set_params(validation_fraction=0).fit(series, labels).predict_proba(series)
    ).all()


def test_the_command_line_reads_padded_series(run, tmp_path):
    (x, y), (x_test, y_test) = ordered_pulses(150, 0), ordered_pulses(5, 1)
    np.savez(
        tmp_path / "s.npz",
        x_train=pad_series(x),
        y_train=y,
        x_test=pad_series(x_test),
        y_test=y_test,
    )
    trained = json.loads(
        run("train", tmp_path / "s.npz", "--max-rounds", 1, "--epochs", 60, "--json").out
    )
    assert (trained["input_kind"], trained["accuracy"]) == ("series", 1)
