import functools
import itertools
import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hybridsnn.arrays import read_only
from hybridsnn.jit import kernel
from hybridsnn.sorting import sort_spikes, sorting_space
from hybridsnn.spikes import Layout, Spikes
from hybridsnn.units import adam
from hybridsnn.units.first_spike import kernels
from hybridsnn.units.first_spike.layer import Layer
from hybridsnn.units.first_spike.learner import Learner
from hybridsnn.units.first_spike.readout import read_out, retime
from hybridsnn.units.first_spike.stage import Stage, add_loss_gradients
from hybridsnn.units.first_spike.wiring import Wiring

seeds = st.integers(0, 2**32 - 1)
widths = st.sampled_from([16, 32, 48, 176])  # every mix of tile sizes


def random_layer(rng, width=16, spread=0.5, reference=5.0, deadline=6.0, n_inputs=40):
    fields = np.sort([rng.choice(n_inputs, 35, replace=False) for _ in range(2)])
    weights = rng.normal(spread / 8, spread, (fields.size, width))
    weights[rng.random(weights.shape) < 0.3] = 0
    references = rng.normal(6 if np.isfinite(deadline) else 0.5, 0.3, 2 * width)
    return Layer(n_inputs, fields, weights, references, reference, deadline)


def random_times(rng, n_rows=3, n_inputs=40, tied=True, latest=5):
    shape = n_rows, n_inputs
    z = rng.integers(1, latest + 1, shape) if tied else rng.uniform(1, latest, shape)
    z = np.where(rng.random(shape) < 0.5, np.inf, z).astype(np.float32)
    z[0] = np.inf
    return z


def fire(forward, layer, z):
    z_out, slopes = np.empty((2, len(z), len(layer.reference_weights)), np.float32)
    forward(layer.synapses, read_only(z), z_out, slopes)
    return z_out, slopes


def assert_same_spikes(actual, expected, limit, tolerance):
    """A spike a hair before the deadline and silence are the same up to rounding."""
    assert_allclose(actual.clip(max=limit), expected.clip(max=limit), rtol=tolerance)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize(("spread", "deadline"), [(0.01, 6.0), (0.5, 6.0), (0.5, np.inf)])
def test_spikes_match_a_time_stepped_simulation(spread, deadline, tied):
    rng = np.random.default_rng(0)
    layer = random_layer(rng, spread=spread, deadline=deadline, reference=5 if deadline == 6 else 1)
    z = random_times(rng, tied=tied)
    actual = layer.fire(Spikes(z, Layout(1, 1, 40)))
    assert np.isinf(actual).any()
    assert np.isfinite(actual).any()
    assert (actual < 5).any() == layer.can_fire_early == (spread > 0.1)
    expected = naive.layer_spikes(layer, z, naive.stepped_spike)
    assert_same_spikes(actual, expected, min(deadline, 20), 5e-3)


@given(seeds, widths, st.booleans(), st.sampled_from([6.0, np.inf]))
def test_spikes_match_the_first_valid_causal_set(seed, width, tied, deadline):
    rng = np.random.default_rng(seed)
    layer = random_layer(rng, width, deadline=deadline)
    z = random_times(rng, tied=tied, latest=8)
    actual, _ = fire(kernels.fire_in_order, layer, z)
    assert_same_spikes(actual, naive.layer_spikes(layer, z), min(deadline, 100), 1e-3)


@given(seeds, widths)
def test_the_shortcut_gives_the_same_spikes_where_it_is_allowed(seed, width):
    rng = np.random.default_rng(seed)
    layer, z = random_layer(rng, width, spread=0.02), random_times(rng, n_rows=150)
    assert not layer.can_fire_early
    quick, exact = (fire(k, layer, z)[0] for k in (kernels.fire_late, kernels.fire_in_order))
    assert_same_spikes(quick, exact, 6, 1e-5)


def two_input_layer(weights, reference_weight=0.0, deadline=np.inf):
    weights, references = np.tile(np.c_[list(weights)], 16), np.full(16, reference_weight)
    return Layer(2, [[0, 1]], weights, references, 5.0, deadline)


def test_input_after_the_reference_does_not_take_the_shortcut():
    layer = two_input_layer((0.5, -9), reference_weight=9, deadline=7.0)
    z = np.array([[1, 6]], np.float32)
    assert not layer.can_fire_early
    assert_allclose(layer.fire(Spikes(z, Layout(1, 1, 2, latest=6))), 45.5 / 8.5, rtol=1e-6)


@pytest.mark.parametrize("weights", [(3, -3), (-3, 3)])
def test_simultaneous_spikes_act_as_one(weights):
    z = np.array([[2, 2]], np.float32)
    assert np.isinf(fire(kernels.fire_in_order, two_input_layer(weights), z)[0]).all()


def gradients(layer, z, pull):
    z_out, slopes = fire(kernels.fire_in_order, layer, z)
    errors = (pull * slopes).astype(np.float32)
    by_weight, by_reference = np.zeros_like(layer.weights), np.zeros_like(layer.reference_weights)
    by_input, given = np.zeros_like(z), (layer.synapses, read_only(z), z_out, errors)
    kernels.add_weight_gradients(*given, by_weight, by_reference)
    kernels.add_input_gradients(*given, by_input)
    return z_out, by_weight, by_reference, by_input


@pytest.mark.parametrize(
    ("weights", "z_out", "by_weight", "by_input"),
    [
        ((2, 1), 2, (-1, 0), (2, 0)),
        ((2, -5), 2, (-1, 0), (2, 0)),
        ((1.1, 1), 6.454545, (-4.958678, -0.413223), (1, 0.909091)),
        ((1.1, -0.5), np.inf, (0, 0), (0, 0)),
    ],
)
def test_worked_values(weights, z_out, by_weight, by_input):
    result = gradients(two_input_layer(weights), np.array([[1, 6]], np.float32), np.eye(16)[:1])
    assert_allclose(result[0][0, 0], z_out, rtol=1e-5)
    assert_allclose(result[1][:, 0], by_weight, rtol=1e-5)
    assert_allclose(result[3][0], by_input, rtol=1e-5)


def slope_along(loss, values, direction, step=1e-7):
    values = values.astype(float)
    return (loss(values + step * direction) - loss(values - step * direction)) / (2 * step)


@pytest.mark.parametrize("width", [16, 112])
@pytest.mark.parametrize(("spread", "tied"), [(0.01, True), (0.5, True), (0.5, False)])
def test_gradients_match_finite_differences(width, spread, tied):
    rng = np.random.default_rng(1)
    layer, z = random_layer(rng, width, spread), random_times(rng, tied=tied)
    pull = rng.normal(size=(len(z), 2 * width))
    _, *analytic = gradients(layer, z, pull)

    def loss(z=z, **changed):
        return (pull * naive.layer_spikes(layer, z, **changed).clip(max=6)).sum()

    cases = {"weights": layer.weights, "references": layer.reference_weights, "z": z}
    for (name, values), gradient in zip(cases.items(), analytic, strict=True):
        direction = rng.normal(size=values.shape)
        numeric = slope_along(lambda moved, name=name: loss(**{name: moved}), values, direction)
        assert_allclose((gradient * direction).sum(), numeric, rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize("reference", [1.0, 7.0])
def test_a_great_last_tie_gives_the_same_spikes_and_gradients(reference):
    rng = np.random.default_rng(2)
    weights = rng.normal(0.1, 0.3, (40, 112))
    layer = Layer(40, np.arange(40)[None], weights, rng.random(112), reference, np.inf)
    z = rng.choice(np.float32([1, 2, 6]), (4, 40), p=[0.15, 0.1, 0.75])
    z[0], z[1, 0] = 6, np.inf
    expected = naive.layer_spikes(layer, z)
    assert 0.1 < (expected < 6).mean() < 0.8
    assert_same_spikes(fire(kernels.fire_in_order, layer, z)[0], expected, 100, 1e-3)
    pull, direction = (
        rng.normal(size=expected.shape) * (expected < 30),
        rng.normal(size=weights.shape),
    )
    numeric = slope_along(
        lambda moved: (pull * naive.layer_spikes(layer, z, weights=moved).clip(max=100)).sum(),
        layer.weights,
        direction,
    )
    assert_allclose((gradients(layer, z, pull)[1] * direction).sum(), numeric, rtol=2e-3)


@pytest.mark.parametrize("n_classes", [2, 4, 7])
def test_readout_sums_the_leads(n_classes):
    rng = np.random.default_rng(0)
    z, scores = random_times(rng, n_inputs=48), np.empty((3, n_classes), np.float32)
    weights, bias = rng.standard_normal((n_classes, 48), "f"), rng.standard_normal(n_classes, "f")
    read_out(z, 6.0, read_only(weights), read_only(bias), scores)
    assert_allclose(scores, (6 - z).clip(min=0) @ weights.T + bias, rtol=1e-4, atol=1e-4)


def test_retiming_is_a_shorter_time_constant():
    z = np.array([[*np.linspace(5, 5.999, 15), np.inf]], np.float32)
    expected = 5 * np.exp((np.log(z) - np.log(6)) * 8)
    retime(z, 6.0, 3, 5.0)
    assert_allclose(z, expected, rtol=1e-5)


def small_learner(rng, batch):
    spikes = Spikes(random_times(rng, batch, tied=False), Layout(1, 1, 40))
    wiring = Wiring(np.arange(40, dtype=np.int32).reshape(2, 20), 1, 16)
    return Learner(wiring, spikes, 3, batch, 0.004, rng), spikes, rng.integers(3, size=batch)


def test_a_training_step_follows_the_gradient_of_the_cross_entropy():
    rng = np.random.default_rng(0)
    learner, spikes, labels = small_learner(rng, 6)
    learner._values.reference_weights[:] += 0.01  # off the kink at which a blank row just fires
    network = learner.freeze()
    learner.learn(spikes, labels, rate=0.0)
    # After one step, Adam's running mean is a tenth of the gradient.
    analytic = [10 * mean for mean in learner._row(adam.MEAN)]

    def loss(readout=network.readout, bias=network.bias, **changed):
        leads = (6 - naive.layer_spikes(network.layer, spikes.z, **changed)).clip(min=0)
        scores = leads @ readout.T + bias
        return (np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(6), labels]).sum()

    names = "weights", "references", "readout", "bias"
    for name, values, gradient in zip(names, learner._values, analytic, strict=True):
        direction = rng.normal(size=values.shape)
        numeric = slope_along(lambda moved, name=name: loss(**{name: moved}), values, direction)
        assert_allclose((gradient * direction).sum(), numeric, rtol=2e-3)


def test_training_never_leaves_the_range_in_which_the_shortcut_is_exact():
    learner, spikes, labels = small_learner(np.random.default_rng(0), 32)
    learner._values.weights[:] = 0.2
    learner.learn(spikes, labels, rate=0.1)
    assert not learner.freeze().layer.can_fire_early


def test_pruned_synapses_stay_pruned():
    learner, spikes, labels = small_learner(np.random.default_rng(0), 32)
    learner.learn(spikes, labels, rate=0.1)
    learner.note_sensitivity()
    goal = learner.ops() * 0.7
    learner.prune(goal)
    pruned = learner._values.weights == 0
    learner.learn(spikes, labels, rate=0.1)
    assert_array_equal(learner._values.weights == 0, pruned)
    assert learner.ops() == pytest.approx(goal, rel=0.15)


@kernel
def sort_in_place(z, tags):
    sort_spikes(z, tags, sorting_space(z.size))


@given(seeds, st.integers(0, 300), st.sampled_from([0, 1e-6, 1, 30]), st.booleans())
def test_sorting_is_stable_at_any_spread(seed, count, spread, tied):
    exponents = np.random.default_rng(seed).uniform(-1, 1, count)
    z = np.exp(spread * (exponents.round() if tied else exponents)).astype(np.float32)
    ordered, tags = z.copy(), np.arange(-1, count - 1, dtype=np.int32)
    sort_in_place(ordered, tags)
    assert_array_equal(ordered, np.sort(z))
    assert_array_equal(tags + 1, np.argsort(z, kind="stable"))


@pytest.mark.parametrize("sizes", [(12, 20, 3), (12, 20, 18, 3)])
def test_mostafas_gradient_is_that_of_the_weighted_loss_and_its_regularisers(sizes):
    rng = np.random.default_rng(0)
    stages = [Stage(a, b, True, rng) for a, b in itertools.pairwise(sizes)]
    for stage in stages:
        stage.weights[-1, : stage.size] = 0.1
    stages[0].weights[:, 0] *= 0.1  # a silent neuron, which only the weight-sum cost can reach
    stages[0].start_from(stages[0].weights)
    z = rng.choice([1, 6], (5, 12)).astype(np.float32)
    labels, shares = rng.integers(3, size=5), rng.uniform(1, 3, 5)
    add_loss_gradients(stages, Spikes(z, Layout(1, 1, 12)), labels, shares)

    def loss(changed, moved):
        times, total = z, 0
        for stage in stages:
            w = moved if stage is changed else stage.weights.astype(float)
            times = naive.layer_spikes(stage.freeze(), times, weights=w[:-1], references=w[-1])
            times, w = times[:, : stage.size], w[:, : stage.size]
            total += 0.5 * (1 - w.sum(axis=0)).clip(min=0).sum() + 0.01 * (w**2).sum()
        losses = np.log(np.exp(-times).sum(axis=1)) + times[np.arange(5), labels]
        return total + (shares * losses).mean()

    for stage in stages:
        stage.regularise(0.5, 0.01, np.inf)
        direction = rng.normal(size=stage.weights.shape) * (stage.weights != 0)
        numeric = slope_along(functools.partial(loss, stage), stage.weights, direction)
        assert_allclose((stage.gradients * direction).sum(), numeric, rtol=2e-3)
    stages[0].regularise(0, 0, most_norm=1e-3)
    assert np.linalg.norm(stages[0].gradients) / 12 == pytest.approx(1e-3)


def test_the_kernels_hold_on_a_processor_with_only_basic_vectors():
    basic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", __file__, "-k", "time_stepped or shortcut_gives"]
    result = subprocess.run(command, env=basic, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
