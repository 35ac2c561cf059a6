"""What running a model promises: no state, real early exits, true counts."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hybridsnn import HybridSNNClassifier, InputError
from hybridsnn.cost import Cost, Counts
from hybridsnn.tree import Tree
from hybridsnn.units.first_spike.network import FirstSpikeNetwork


def test_a_row_scores_the_same_alone_in_any_batch_and_in_any_order(model, digits):
    X = digits.test.x
    first = model.predict_proba(X)
    model.predict(digits.train.x[:77])
    order = np.random.default_rng(0).permutation(len(X))
    assert_array_equal(model.predict_proba(X), first)
    assert_array_equal(model.predict_proba(X[order]), first[order])
    assert_array_equal(np.vstack([model.predict_proba(row[None]) for row in X]), first)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_chunks_and_threads_change_nothing(model, digits, n_jobs):
    many, threaded = np.tile(digits.test.x, (30, 1, 1)), copy.copy(model).set_params(n_jobs=n_jobs)
    once = model.predict_proba(digits.test.x)
    assert_array_equal(threaded.predict_proba(many), np.tile(once, (30, 1)))
    assert threaded.cost(many) == model.cost(digits.test.x)


def test_two_models_on_several_threads_give_what_each_gives_alone(model, digits):
    other = HybridSNNClassifier(max_rounds=1, augment=False, random_state=1).fit(*digits.test)
    alone = [m.predict_proba(digits.train.x) for m in (model, other)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda m: m.predict_proba(digits.train.x), [model, other] * 10))
    assert_array_equal(together, alone * 10)


def walk(frozen, row):
    """Run one row through the tree by the documented rule, with the naive neuron."""
    spikes = {None: frozen.code.encode(frozen.code.prepare(row[None])).z}
    totals = ops = 0
    for index, node in enumerate(frozen.tree.nodes):
        network, given = node.network, spikes[node.parent]
        z = naive.layer_spikes(network.layer, given)
        totals += node.weight * ((6 - z[0]).clip(min=0) @ network.readout.T + network.bias)
        ops += naive.synaptic_ops(network, given[0], z[0])
        spikes[index] = 5 * (z / 6) ** 2**network.halvings
        if np.diff(np.sort(totals))[-1] >= node.exit_margin:
            break
    return totals, index, ops


def test_scores_exits_and_counts_match_a_plain_walk_of_the_tree(model, digits):
    exits = model.exit_nodes(digits.test.x)
    X = digits.test.x[[np.argmin(exits), *np.argsort(exits)[-2:]]]
    trace = model.model_.trace(X, count=True)
    totals, ends, ops = zip(*(walk(model.model_, row) for row in X), strict=True)
    assert len(set(ends)) > 1
    assert_array_equal(trace.exits, ends)
    assert_allclose(trace.totals, totals, atol=0.02)
    assert_allclose(trace.counts.synaptic_ops, ops, atol=10)  # a neuron may sit on the deadline


def test_a_node_never_sees_a_row_that_has_left(model, digits, monkeypatch):
    exits, seen, run = model.exit_nodes(digits.test.x), [], FirstSpikeNetwork.run

    def spy(network, spikes):
        seen.append(len(spikes))
        return run(network, spikes)

    monkeypatch.setattr(FirstSpikeNetwork, "run", spy)
    model.predict(digits.test.x)
    assert seen == [(exits >= index).sum() for index in range(exits.max() + 1)]
    assert seen[1] < seen[0] / 2


@pytest.mark.parametrize("batch", [1, 7])
def test_cost_does_not_depend_on_the_batch(model, digits, batch):
    X = digits.test.x[:140]
    costs = [model.cost(part) for part in np.split(X, len(X) // batch)]
    for name in "synaptic_ops", "neuron_updates", "spikes":
        mean = np.mean([getattr(cost, name) for cost in costs])
        assert mean == pytest.approx(getattr(model.cost(X), name))


def test_no_row_costs_more_than_the_worst_case(model):
    noise = np.random.default_rng(0).integers(17, size=(300, 8, 8))
    counts = model.model_.trace(noise, count=True).counts
    for column, worst in zip(counts, model.cost(noise).worst_case, strict=True):
        assert column.max() <= worst


def test_energy_prices_timed_synapses_as_macs_except_on_spiking_chips():
    cost = Cost(
        100, 10, 0, 0, timed_ops=60, worst_case=Counts(), parameters=0, bytes=0, dense_weights=0
    )
    assert cost.energy() * 1e12 == pytest.approx(40 * 0.9 + 70 * 4.6)
    assert cost.energy("loihi") * 1e12 == pytest.approx(100 * 23.6 + 10 * 4.6)
    with pytest.raises(InputError, match="chip must be one of"):
        cost.energy("abacus")


def test_the_last_stage_is_the_prediction_and_the_first_is_the_first_node(model, digits):
    X = digits.train.x
    stages = list(model.staged_predict(X))
    alone = replace(model.model_, tree=Tree(model.tree_.nodes[:1]))
    assert len(stages) == len(model.tree_.nodes)
    assert_array_equal(stages[0], alone.labels(alone.trace(X)))
    assert_array_equal(stages[-1], model.predict(X))
    assert (stages[0] != stages[-1]).any()


def test_a_tie_goes_to_the_class_that_sorts_first(model, digits):
    node = model.tree_.nodes[0]
    bias = np.array([0, 0, 0, 1, 0, 1, 0, 1, 0, 0])
    network = replace(node.network, readout=0 * node.network.readout, bias=bias)
    tied = replace(model.model_, tree=Tree((replace(node, network=network),)))
    assert set(tied.labels(tied.trace(digits.test.x))) == {3}


def test_a_blank_image_gets_probabilities(model):
    probabilities = model.predict_proba(np.zeros((2, 8, 8), np.uint8))
    assert_allclose(probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_answers_alike_and_is_still_immutable(model, digits, duplicate):
    twin = duplicate(model)
    assert_array_equal(twin.predict_proba(digits.test.x), model.predict_proba(digits.test.x))
    with pytest.raises(ValueError, match="read-only"):
        twin.tree_.nodes[0].network.layer.weights[0] = 1
