"""The paper's boosting rule, on learners whose mistakes are scripted or come from scikit-learn."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from hybridsnn import SAMME, HybridSNNClassifier, InputError
from hybridsnn.cost import Counts
from hybridsnn.encoders import Code, Encoder
from hybridsnn.spikes import Layout, Spikes
from hybridsnn.tree import Tree
from hybridsnn.units import Network, Response, Unit


@dataclass(frozen=True, eq=False)
class AsGiven(Code):
    width: int
    input_shape = property(lambda self: (self.width,))
    layout = property(lambda self: Layout(1, 1, self.width))
    worst_case = Counts()

    def encode(self, prepared):
        return Spikes(prepared.astype(np.float32), self.layout)


class Unchanged(Encoder):
    def fit(self, X, labels, rows, seed):
        return AsGiven(X.shape[1])


@dataclass(frozen=True, eq=False)
class Answers(Network):
    predict: object
    n_classes: int
    worst_case = Counts(1)
    parameters = 1

    def run(self, spikes):
        return Response(np.eye(self.n_classes, dtype=np.float32)[self.predict(spikes.z)], spikes)

    def count(self, spikes, response):
        return Counts(np.ones(len(spikes)))


class SeededStump(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        self.set_params(max_depth=1, random_state=0)  # AdaBoostClassifier would reseed it.
        return super().fit(X, y, sample_weight)


class Stump(Unit):
    def train(self, task):
        z = task.source.read(np.arange(len(task.source))).z
        tree = SeededStump().fit(z, task.labels, task.weights)
        return Answers(tree.predict, task.n_classes)


@dataclass
class Scripted(Unit):
    """Rows are (number, label). The nth candidate is wrong on the numbers in `mistakes[n]`."""

    mistakes: list
    tasks: list = field(default_factory=list)
    networks: list = field(default_factory=list)

    def train(self, task):
        wrong = list(self.mistakes[len(self.tasks)])

        def predict(z):
            return (z[:, 1].astype(int) + np.isin(z[:, 0], wrong)) % task.n_classes

        self.tasks.append(task)
        self.networks.append(Answers(predict, task.n_classes))
        return self.networks[-1]


def boosted(unit, X, y, rule=None, **settings):
    usual = {"topology": "flat", "validation_fraction": 0, "pool_size": None, "n_jobs": 1}
    usual |= {"encoder": Unchanged(), "random_state": 0, "early_exit": False}
    return HybridSNNClassifier(unit, boosting=rule or SAMME(), **usual | settings).fit(X, y)


def scripted(mistakes, n_rows=6, n_classes=3, rule=None, **settings):
    y, unit = np.arange(n_rows) % n_classes, Scripted(mistakes)
    settings.setdefault("max_rounds", len(mistakes))
    return boosted(unit, np.c_[np.arange(n_rows), y], y, rule, **settings), unit


def votes(model):
    return [node.weight for node in model.tree_.nodes]


@pytest.mark.parametrize("n_classes", [2, 4])
def test_flat_boosting_is_scikit_learns_adaboost(n_classes):
    X, y = make_classification(600, 6, n_informative=4, n_classes=n_classes, random_state=0)
    ours = boosted(Stump(), X[:400], y[:400], max_rounds=12)
    theirs = AdaBoostClassifier(SeededStump(), n_estimators=12, random_state=0).fit(
        X[:400], y[:400]
    )
    assert_allclose(votes(ours), theirs.estimator_weights_, rtol=1e-9)
    assert_array_equal(list(ours.staged_predict(X[:400])), list(theirs.staged_predict(X[:400])))


@pytest.mark.parametrize(
    ("rule", "vote", "wrong", "right"),
    [
        (SAMME(), 1.386294, 1 / 3, 1 / 12),
        (SAMME("e*ln10/m"), 0.221485, 0.192112, 0.153944),
        (SAMME("e*ln10/m", enhance_weights=False), 0.221485, 1 / 3, 1 / 12),
    ],
)
def test_worked_values(rule, vote, wrong, right):
    model, unit = scripted([[0, 1], []], rule=rule)
    assert votes(model)[0] == pytest.approx(vote, rel=1e-5)
    assert_allclose(unit.tasks[1].weights / 6, [wrong] * 2 + [right] * 4, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "divisors"),
    [
        ("none", [1, 1, 1]),
        ("e*ln10", [6.259075] * 3),
        ("ln10/m", 2.302585 / np.arange(1, 4)),
        ("e*ln10/m", 6.259075 / np.arange(1, 4)),
    ],
)
def test_no_error_gives_a_finite_vote_over_each_divisor_and_leaves_the_weights(name, divisors):
    model, unit = scripted([[]] * 3, rule=SAMME(name))
    assert_allclose(votes(model), math.log(11 * 2) / np.array(divisors), rtol=1e-6)
    assert_allclose(unit.tasks[2].weights, 1)


def test_a_winner_at_chance_is_refused_and_leaves_the_weights():
    """Under the weights that it leaves, a node's own error is exactly chance."""
    model, unit = scripted([[0, 1], [0, 1], [2]])
    assert [past.accepted for past in model.history_] == [True, False, True]
    assert_array_equal(unit.tasks[1].weights, unit.tasks[2].weights)


def test_no_candidate_above_chance_is_an_error():
    with pytest.raises(InputError, match="better than chance"):
        scripted([range(5)] * 4)


def test_extreme_weights_stay_finite():
    model, unit = scripted([[n] for n in range(60)], 1000, rule=SAMME("ln10/m"))
    assert len(votes(model)) == 60
    assert unit.tasks[-1].weights.max() > 900
    assert all(task.weights.mean() == pytest.approx(1) for task in unit.tasks)
    assert_allclose(model.predict_proba([[3, 0]]).sum(), 1)


def test_round_m_has_m_candidates_and_the_earliest_source_wins_a_tie():
    mistakes = [[0], [1, 2], [1], [2], [2], [2]]
    model, _ = scripted(mistakes, 12, topology="tree", max_rounds=3)
    sources = [{tried.parent for tried in past.candidates} for past in model.history_]
    assert sources == [{None}, {None, 0}, {None, 0, 1}]
    assert [node.parent for node in model.tree_.nodes] == [None, 0, None]


@pytest.mark.parametrize("inherit", [True, False])
def test_a_candidate_inherits_from_the_last_on_its_source_or_else_from_its_parent(inherit):
    mistakes = [[0], [1, 2], [1], [2], [2], [2]]
    model, unit = scripted(mistakes, 12, topology="tree", max_rounds=3, inherit_weights=inherit)
    sources = [tried.parent for past in model.history_ for tried in past.candidates]
    starts = [task.start and unit.networks.index(task.start) for task in unit.tasks]
    assert starts[:3] == ([None, 0, 0] if inherit else [None] * 3)
    expected = {None: 1, 0: 2, 1: 2} if inherit else dict.fromkeys([None, 0, 1])
    assert dict(zip(sources[3:], starts[3:], strict=True)) == expected


@pytest.mark.parametrize(
    ("gate", "accepted", "n_nodes"),
    [("off", [1, 1, 1, 1], 4), ("no-worse", [1, 0, 1, 1], 3), ("better", [1, 0, 0, 1], 2)],
)
def test_the_gate_and_the_cut_back(gate, accepted, n_nodes):
    settings = {"n_rows": 200, "n_classes": 2, "validation_fraction": 0.2}
    trained = scripted([[]], **settings)[1].tasks[0].source.rows.indices
    held = np.setdiff1d(np.arange(200), trained)
    # Fair; heavy and worse on validation rows; too light to matter; heavy and right.
    mistakes = [[*trained[:10], held[0]], held[:9], trained[20:90], []]
    model, _ = scripted([*mistakes, trained[100:170]], rule=SAMME(gate=gate), **settings)
    assert [past.accepted for past in model.history_][:4] == accepted
    assert len(model.tree_.nodes) == n_nodes + (gate == "off")


def test_exits_and_the_cache_change_no_answer():
    X, y = make_classification(400, 6, n_informative=4, n_classes=3, random_state=0)
    plain = boosted(Stump(), X, y, max_rounds=8, topology="tree")
    thrifty = boosted(
        Stump(), X, y, max_rounds=8, topology="tree", early_exit=True, cache_size=0.03
    )
    assert votes(plain) == votes(thrifty)
    assert_array_equal(plain.predict(X), thrifty.predict(X))
    assert thrifty.cost(X).ops < plain.cost(X).ops == 8


@pytest.fixture
def family():
    """Votes 1, 5, 3, 4, 2; node 1 reads node 0, and node 3 reads node 2."""
    model, _ = scripted([[n] for n in range(5)], 30)
    shape = zip(model.tree_.nodes, [1, 5, 3, 4, 2], [None, 0, None, 2, None], strict=True)
    nodes = tuple(replace(node, weight=weight, parent=parent) for node, weight, parent in shape)
    return model._adopt(replace(model.model_, tree=Tree(nodes)))


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"n_nodes": 3}, [(3, None), (4, 0)]),
        ({"n_nodes": 2}, [(3, None)]),
        ({"n_nodes": 1, "keep_ancestors": True}, [(0, None), (5, 0)]),
        ({"n_nodes": 9}, [(1, None), (5, 0), (3, None), (4, 2), (2, None)]),
        ({"max_parameters": 3}, [(1, None), (5, 0), (3, None)]),
        ({"max_ops": 1, "X": [[0, 0]]}, [(1, None)]),
    ],
)
def test_pruning(family, limits, expected):
    pruned = family.prune(**limits)
    assert [(node.weight, node.parent) for node in pruned.tree_.nodes] == expected
    assert pruned.cost([[9, 1]]).ops == len(expected)
    assert pruned.predict([[9, 1]]) == [1]
    assert len(family.tree_.nodes) == 5


def test_pruning_twice_leaves_a_node_with_a_vote(family):
    assert family.prune(1, keep_ancestors=True).prune(1).predict([[9, 1], [8, 2]]).tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("limits", "message"),
    [({}, "either"), ({"n_nodes": 0}, "n_nodes must"), ({"max_ops": 0.5}, "smallest has 1 ")],
)
def test_bad_pruning_is_named(family, limits, message):
    with pytest.raises(InputError, match=message):
        family.prune(**limits)
