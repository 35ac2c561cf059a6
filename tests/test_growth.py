import itertools
import threading
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from hybridsnn import HybridSNNClassifier, InputError, SoftBoosting
from hybridsnn.growth.calibration import fit_factors
from hybridsnn.growth.exits import choose_exits
from hybridsnn.growth.sources import Rows
from hybridsnn.growth.split import split_rows
from hybridsnn.units import FirstSpike, Task, Unit


def grown(X, y, **settings):
    return HybridSNNClassifier(**{"random_state": 0, "verbose": 0} | settings).fit(X, y)


@pytest.fixture
def tasks(monkeypatch):
    """Every task that a FirstSpike unit is given."""
    seen, train = [], FirstSpike.train
    monkeypatch.setattr(FirstSpike, "train", lambda unit, t: seen.append(t) or train(unit, t))
    return seen


def test_the_default_grows_from_small_to_large_and_stops_by_itself(model, digits):
    sizes = [node.network.parameters for node in model.tree_.nodes]
    assert sizes[0] < sizes[1] / 2
    assert all(len(past.candidates) == 2 for past in model.history_)
    assert model.score(*digits.test) > 0.96


def test_a_seed_fixes_the_model_whatever_the_number_of_threads(digits):
    answers = [
        grown(*digits.test, n_jobs=n_jobs, random_state=seed, max_rounds=3).predict_proba(
            digits.test.x
        )
        for n_jobs, seed in [(1, 0), (3, 0), (1, 1)]
    ]
    assert_array_equal(answers[0], answers[1])
    assert (answers[0] != answers[2]).any()


def test_later_rounds_weigh_the_rows_that_the_tree_doubts(digits, tasks):
    fitted = grown(*digits.train, max_rounds=2, pool_size=1, augment=False)
    first, second = tasks
    scores = (
        fitted.tree_.nodes[0].network.run(first.source.read(np.arange(len(first.labels)))).scores
    )
    right = softmax(scores, axis=1)[np.arange(len(scores)), first.labels]
    assert_allclose(first.weights, 1)
    assert second.weights.mean() == pytest.approx(1)
    by_doubt = second.weights[np.argsort(right)]
    assert by_doubt[:20].min() > 3 * by_doubt[-20:].max()


def test_no_focus_leaves_the_weights_even(digits, tasks):
    grown(*digits.test, max_rounds=2, augment=False, boosting=SoftBoosting(focus=0))
    assert_allclose(tasks[-1].weights, 1)


def test_no_candidate_trains_on_a_validation_row_or_its_group(digits, tasks):
    groups = np.arange(360) // 9
    HybridSNNClassifier(max_rounds=2).fit(*digits.test, groups=groups)
    trained = np.unique([index for task in tasks for index in task.source.rows.indices])
    assert len(trained) == 360 - 54
    assert set(np.bincount(groups[trained])) == {0, 9}


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_a_split_keeps_every_class_in_training(seed, grouped):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(3, size=200), 3, 4, 4]
    groups = rng.integers(30, size=203) if grouped else None
    kept, held = split_rows(np.arange(203), labels, groups, 60, rng)
    assert sorted([*kept, *held]) == list(range(203))
    assert set(labels[kept]) == set(range(5))
    assert 55 <= len(held) <= 80
    assert not grouped or set(groups[kept]).isdisjoint(groups[held])


def test_many_small_classes_take_turns_to_give_validation_rows():
    labels = np.arange(1500) // 3
    assert len(split_rows(np.arange(1500), labels, None, 225, np.random.default_rng(0))[1]) == 225


def test_flat_growth_tries_no_child(digits):
    fitted = grown(*digits.test, topology="flat", max_rounds=3)
    assert {tried.parent for past in fitted.history_ for tried in past.candidates} == {None}


def test_children_solve_what_their_parents_fields_cannot(digits):
    """The gap between two digits: no sum of neurons that each see one digit can tell it."""

    def pairs(split, seed):
        left, right = np.random.default_rng(seed).choice(np.flatnonzero(split.y < 4), (2, 4000))
        X = np.concatenate([split.x[left], np.zeros((4000, 8, 8), np.uint8), split.x[right]], 2)
        return X, abs(split.y[left] - split.y[right])

    settings = {"unit": FirstSpike(field=0.3), "max_ops": 3000, "max_rounds": 3, "augment": False}
    tree, flat = (grown(*pairs(digits.train, 0), topology=t, **settings) for t in ("tree", "flat"))
    test = pairs(digits.test, 1)
    assert tree.tree_.depth >= 2
    assert tree.score(*test) > flat.score(*test) + 0.05


@pytest.mark.parametrize("early_exit", [True, False])
@pytest.mark.parametrize("max_ops", [100, 700])
def test_max_ops_holds_on_new_rows(digits, max_ops, early_exit):
    fitted = grown(
        *digits.train, max_ops=max_ops, early_exit=early_exit, augment=False, max_rounds=3
    )
    assert 0.4 * max_ops < fitted.cost(digits.test.x).ops <= max_ops
    assert fitted.score(*digits.test) > (0.93 if max_ops > 100 else 0.5)


def test_a_budget_that_the_unit_cannot_meet_is_refused(digits):
    with pytest.raises(InputError, match="max_ops is too low for this unit"):
        grown(*digits.test, unit=FirstSpike(neurons=64, prune=False, epochs=1), max_ops=200)


def test_without_early_exit_every_node_runs(digits):
    fitted = grown(*digits.train, early_exit=False, max_rounds=2, augment=True)
    assert set(fitted.exit_nodes(digits.test.x)) == {1}


def test_max_time_gives_a_finished_small_model(digits, monkeypatch):
    """On a clock that ticks at each reading, as if the machine were very slow."""
    ticks = itertools.count(step=0.004)
    monkeypatch.setattr("hybridsnn.jit._WorkClock.__call__", lambda _: next(ticks))
    fitted = grown(*digits.train, max_time=0.6, n_jobs=1)
    assert 0.4 < next(ticks) <= 0.6
    layer = fitted.tree_.nodes[0].network.layer
    assert np.mean(layer.weights == 0) > 0.3
    assert fitted.score(*digits.test) > 0.9


def test_augmentation_is_used_only_where_it_helps(digits):
    rng, large = np.random.default_rng(0), digits.train.x[:700].repeat(2, axis=1).repeat(2, axis=2)
    moved = [np.roll(np.pad(x, 2), rng.integers(-2, 3, 2), (0, 1)) for x in large]
    chosen = grown(np.array(moved), digits.train.y[:700], max_rounds=1).augmentation_
    assert chosen.strength > 0
    assert not chosen.mirror
    shuffled = np.random.default_rng(0).permuted(np.arange(64))
    X = digits.train.x.reshape(-1, 64)[:, shuffled].reshape(-1, 8, 8)
    labels = (X[:, 3, 3] > X[:, 3, 4]) + 2 * (X[:, 5, 2] > X[:, 6, 2])
    assert grown(X, labels, max_rounds=1).augmentation_ is None


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 2))
    truth = 1 / (1 + np.exp(-2 * X[:, 0]))
    fitted = grown(X[:8000], rng.random(8000) < truth[:8000], max_rounds=2)
    assert np.abs(fitted.predict_proba(X[8000:])[:, 1] - truth[8000:]).mean() < 0.035


def labelled(labels):
    return Rows(None, None, np.arange(len(labels)), labels, np.ones(len(labels)), 3)


def sampled_labels(logits, rng):
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)


def test_votes_recover_the_true_factors_and_stay_finite_without_errors():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 3, 20_000))
    rows = labelled(sampled_labels(0.3 * scores[0] + 2 * scores[1], rng))
    assert_allclose(fit_factors(scores, rows), [0.3, 2], rtol=0.1)
    assert 1 < fit_factors([np.eye(3)[:, rows.labels]], rows)[0] < 20


def test_exits_save_work_at_next_to_no_loss_and_bend_to_a_budget():
    rng = np.random.default_rng(0)
    first = 5 * rng.normal(size=(3, 5000))
    final = first + 2 * rng.normal(size=first.shape)
    rows = labelled(sampled_labels(final, rng))
    stages = [0.65 * first, final], [np.full(5000, 10.0), np.full(5000, 100.0)], rows
    every = choose_exits(*stages, enabled=False, max_ops=np.inf)
    free, tight = (choose_exits(*stages, enabled=True, max_ops=most) for most in (np.inf, 30))
    assert 20 < tight.ops <= 30 < free.ops < 0.8 * every.ops
    assert tight.accuracy < every.accuracy - 0.003 < free.accuracy
    assert not choose_exits(*stages, enabled=True, max_ops=9).within_budget


def test_rows_are_drawn_as_often_as_their_weights_say():
    weights = np.array([0, 0.25, 1, 2.75])
    draws = Task(None, None, 2, weights, 0, 0, 0).batches(4000, np.random.default_rng(0), True)
    assert_allclose(np.bincount(next(draws)[0]) / 1000, weights, atol=0.05)


def test_an_interrupted_fit_stops_its_other_candidates(digits):
    started, stopped = threading.Event(), threading.Event()

    @dataclass
    class Endless(Unit):
        interrupts: bool = False

        def variants(self, layout):
            return [replace(self, interrupts=True), self]

        def train(self, task):
            if self.interrupts:
                started.wait(30)
                raise KeyboardInterrupt
            started.set()
            try:
                for _ in task.schedule(6000):
                    time.sleep(0.01)
            finally:
                stopped.set()

    with pytest.raises(KeyboardInterrupt):
        grown(*digits.test, unit=Endless, n_jobs=2, augment=False)
    assert stopped.wait(30)
