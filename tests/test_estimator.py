import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hybridsnn import HybridSNNClassifier, InputError
from hybridsnn.units import FirstSpike

NOT_HELD = {
    "check_sample_weight_equivalence_on_dense_data": "weights change how often a row is drawn"
}


def quick(**settings):
    return HybridSNNClassifier(**{"max_rounds": 2, "random_state": 0, "verbose": 0} | settings)


@pytest.fixture
def blobs():
    return make_blobs(150, 4, centers=3, random_state=0)


@parametrize_with_checks(
    [HybridSNNClassifier()], expected_failed_checks=lambda _: NOT_HELD, xfail_strict=True
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_reaches_the_units_settings(blobs):
    pipeline = make_pipeline(StandardScaler(), quick(unit=FirstSpike(prune=False)))
    search = GridSearchCV(pipeline, {"hybridsnnclassifier__unit__neurons": [48, 80]}, cv=2).fit(
        *blobs
    )
    (chosen,) = search.best_params_.values()
    assert search.best_estimator_[-1].tree_.nodes[0].network.layer.n_neurons == chosen
    assert search.best_score_ > 0.95
    assert clone(pipeline)[-1].unit == FirstSpike(prune=False)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_separable_task_is_learned_at_any_scale(blobs, scale):
    X, y = blobs
    assert quick().fit(X[:100] * scale, y[:100]).score(X[100:] * scale, y[100:]) > 0.95


@pytest.mark.parametrize("shape", [(9, 14, 3), (1, 30), (3, 3), (70, 50), (5, 6, 7)])
def test_images_of_any_size_and_colour_are_learned(shape):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=160)
    X = (rng.integers(200, size=(3, *shape))[y] + rng.integers(50, size=(160, *shape))).astype("u1")
    fitted = quick(max_rounds=1, unit=FirstSpike(epochs=40), augment=False).fit(X[:100], y[:100])
    assert fitted.input_kind_ == "image"
    assert fitted.score(X[100:], y[100:]) > 0.95


@pytest.mark.parametrize("shape", [(40, 8, 8), (40, 3)])
def test_blank_input_gives_the_commoner_class(shape):
    X, y = np.zeros(shape, np.uint8), np.arange(40) % 4 > 0
    assert quick().fit(X, y).predict(X).all()


def test_silent_input_is_named_in_a_warning():
    with pytest.warns(UserWarning, match="learned nothing.*silent"):
        quick().fit(np.zeros((200, 8, 8)), np.arange(200) % 3)


def test_a_few_rows_of_noise_do_not_make_the_model_sure():
    X = np.random.default_rng(0).normal(size=(400, 10))
    fitted = quick().fit(X[:70], np.arange(70) % 2)
    assert fitted.predict_proba(X[70:]).max(axis=1).mean() < 0.65
    assert fitted.validation_score_ < 0.7


def test_an_outlier_does_not_blunt_its_column():
    X = np.random.default_rng(0).normal(size=(5000, 2))
    X[:30, 0] = 99999
    y = X[:, 0] > 1.3
    assert quick(max_rounds=1).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.98


def test_a_class_with_one_row_is_learned(blobs):
    X, y = np.vstack([blobs[0], [[40, -40, 40, -40]]]), [*map(str, blobs[1]), "rare"]
    assert quick().fit(X, y).predict(X[-1:]) == ["rare"]


def test_two_rows_are_enough():
    fitted = quick().fit([[0.0], [1.0]], ["no", "yes"])
    assert fitted.predict([[0.1], [0.9]]).tolist() == ["no", "yes"]
    assert fitted.validation_score_ is None


def test_weights_move_the_fit():
    X, y = np.zeros((200, 1)), np.arange(200) % 2
    for favoured in 0, 1:
        fitted = quick().fit(X, y, sample_weight=np.where(y == favoured, 4, 1))
        assert fitted.predict_proba(X[:1])[0, favoured] == pytest.approx(0.8, abs=0.07)


def test_rows_of_no_weight_change_nothing(blobs):
    X, y = blobs
    padded = np.vstack([X, X * 50]), np.r_[y, (y + 1) % 3], np.repeat([1, 0], len(y))
    assert_array_equal(quick().fit(*padded).predict_proba(X), quick().fit(X, y).predict_proba(X))


def test_reordered_columns_are_refused(blobs):
    table = pd.DataFrame(blobs[0], columns=list("abcd"))
    fitted = quick().fit(table, blobs[1])
    assert fitted.score(table, blobs[1]) > 0.95
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(table[list("dcba")])


def spoiled(value):
    X = np.ones((20, 8, 8))
    X[7, 1, 2] = value
    return X


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (spoiled(np.nan), np.arange(20) % 2, r"NaN at index \(7, 1, 2\)"),
        (spoiled(-np.inf), np.arange(20) % 2, r"infinity at index \(7, 1, 2\)"),
        (spoiled(0), np.full(20, "cat"), "only one class, 'cat'"),
        (np.ones((0, 8, 8)), [], "0 sample"),
        (np.ones((20, 0, 0)), np.arange(20) % 2, "no values"),
        (spoiled(0), np.arange(19) % 2, "inconsistent numbers"),
        (spoiled(0), np.linspace(0, 1, 20), "continuous"),
        (np.ones((20, 2, 2, 2, 2)), np.arange(20) % 2, "images 3 or 4"),
        (spoiled(0), (np.arange(20) % 2).astype("M8[D]"), "numbers or text"),
        (np.ones((3003, 1)), np.arange(3003) // 3, "1,001 classes"),
    ],
)
def test_bad_training_data_is_named_and_the_old_model_kept(blobs, X, y, message):
    fitted = quick(max_rounds=1).fit(*blobs)
    with pytest.raises(ValueError, match=message):
        fitted.fit(X, y)
    assert fitted.score(*blobs) > 0.95


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (spoiled(np.nan), "NaN at index"),
        (np.ones((2, 8, 9)), r"shape \(2, 8, 9\), but the model takes \(rows, 8, 8\)"),
        (np.ones((8, 8)), r"takes \(rows, 8, 8\)"),
        (np.ones((2, 64)), r"takes \(rows, 8, 8\)"),
        (np.ones((0, 8, 8)), "no rows"),
    ],
)
def test_bad_rows_to_predict_are_named(model, X, message):
    with pytest.raises(InputError, match=message):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("unit", "relu"),
        ("unit", 3),
        ("encoder", "first-spike"),
        ("boosting", "hard"),
        ("input_kind", "video"),
        ("topology", "forest"),
        ("max_rounds", 0),
        ("max_rounds", 1.5),
        ("max_time", float("nan")),
        ("max_ops", -1),
        ("max_ops", 5),
        ("early_exit", "no"),
        ("augment", "yes"),
        ("pool_size", 0),
        ("validation_fraction", 1),
        ("n_jobs", 0),
        ("verbose", "loud"),
    ],
)
def test_a_bad_parameter_is_named(blobs, name, value):
    with pytest.raises(InputError, match=f"^{name} must be"):
        quick(**{name: value}).fit(*blobs)


def test_a_bad_unit_setting_is_named():
    with pytest.raises(InputError, match="neurons must be a whole number"):
        FirstSpike().set_params(neurons="many")


def test_progress_is_printed_when_asked_or_when_the_fit_is_long(blobs, capsys, monkeypatch):
    monkeypatch.setattr("hybridsnn.progress._PATIENCE", 1e9)
    quick(verbose="auto").fit(*blobs)
    assert capsys.readouterr() == ("", "")
    quick(verbose=1).fit(*blobs)
    assert "round 1" in capsys.readouterr().err
    monkeypatch.setattr("hybridsnn.progress._PATIENCE", 0)
    quick(verbose="auto").fit(*blobs)
    assert "table input" in capsys.readouterr().err
