"""`CovDenseSNNClassifier`, the feature encoders, and the second paper's recipes."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from torch.nn import functional

from hybridsnn import CovDenseSNNClassifier, HybridSNNClassifier, InputError, load, recipe
from hybridsnn.datasets import backgrounds
from hybridsnn.encoders import CNNEncoder, GaborEncoder
from hybridsnn.encoders.convolution import Convolution
from hybridsnn.units import STDP, FirstSpike, Tempotron


@pytest.fixture(scope="module")
def covdense(digits):
    return CovDenseSNNClassifier(random_state=0, verbose=0).fit(*digits.train)


@pytest.mark.parametrize(
    ("size", "maps", "pool"), [((3, 3), 6, 2), ((2, 4), 50, 1), ((9, 8), 32, 1), ((3, 3), 16, 3)]
)
def test_a_convolution_is_pytorchs(size, maps, pool):
    rng = np.random.default_rng(0)
    layer = Convolution(rng.normal(size=(*size, 3, maps)), rng.normal(size=maps), pool)
    x = rng.random((4, 9, 8, 3), np.float32)
    arrays = x.transpose(0, 3, 1, 2), layer.filters.transpose(3, 2, 0, 1), layer.bias
    expected = functional.max_pool2d(functional.conv2d(*map(torch.tensor, arrays)).relu(), pool)
    assert_allclose(layer(x), expected.permute(0, 2, 3, 1), atol=1e-4)


def test_it_learns_and_counts_its_cnn(covdense, digits):
    assert covdense.score(*digits.test) > 0.93
    cost = covdense.cost(digits.test.x)
    assert cost.macs == 6 * 6 * 16 * 9 + 4 * 4 * 32 * 9 * 16 + 128 * 4 * 4 * 32
    assert 0 < cost.synaptic_ops < cost.worst_case.synaptic_ops


def test_prediction_changes_nothing_and_ignores_the_batch(covdense, digits, tmp_path):
    X = digits.test.x
    covdense.save(tmp_path / "before")
    probabilities, counts = covdense.predict_proba(X), covdense.transform(X)
    assert counts.shape == (len(X), 100)
    assert_array_equal(covdense.predict_proba(X[::-7]), probabilities[::-7])
    assert_array_equal(covdense.transform(X[5:6]), counts[5:6])
    votes = counts @ covdense.tree_.nodes[0].network.votes.astype(float)
    assert_array_equal(votes.argmax(axis=1), covdense.predict(X))
    covdense.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_saved_model_answers_in_a_new_process_without_pytorch(covdense, digits, tmp_path):
    X = digits.test.x
    covdense.save(tmp_path / "model")
    np.save(tmp_path / "x.npy", X)
    script = (
        "import sys, hybridsnn, numpy as np; m, x = hybridsnn.load('model'), np.load('x.npy');"
        "np.savez('out', p=m.predict_proba(x), t=m.transform(x), ops=m.cost(x).ops);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    with np.load(tmp_path / "out.npz") as out:
        assert_array_equal(out["p"], covdense.predict_proba(X))
        assert_array_equal(out["t"], covdense.transform(X))
        assert out["ops"] == covdense.cost(X).ops


@pytest.mark.parametrize("name", ["covdense", "un-stdp"])
def test_blank_and_constant_images_get_a_prediction(covdense, digits, name):
    model = (
        covdense
        if name == "covdense"
        else recipe(name, unit__epochs=1, random_state=0).fit(*digits.train)
    )
    even = np.broadcast_to(np.array([0, 1, 16], np.uint8)[:, None, None], (3, 8, 8))
    probabilities = model.predict_proba(np.concatenate([even, digits.test.x[:1]]))
    assert_allclose(probabilities.sum(axis=1), 1)
    assert name == "covdense" or np.ptp(probabilities[0]) == 0
    assert model.cost(even).neuron_updates <= 20 * 700 * 800 + 128


def test_unlabelled_rows_train_the_stdp_layer_alone(digits):
    X, y = digits.train

    def fit(**more):
        model = CovDenseSNNClassifier(STDP(20), encoder=CNNEncoder(epochs=5), random_state=0)
        return model.fit(X[:200], y[:200], **more).model_

    plain, helped = fit(), fit(X_unlabelled=X[200:])
    assert_array_equal(plain.code.prepare(X), helped.code.prepare(X))
    assert (
        abs(plain.tree.nodes[0].network.weights - helped.tree.nodes[0].network.weights).max() > 0.05
    )
    with pytest.raises(InputError, match="unlabelled rows, X has shape"):
        fit(X_unlabelled=X[:5, :, :7])


def test_unlabelled_rows_give_neurons_to_what_the_labelled_ones_lack(digits):
    X, y = digits.train
    left, right = X * (np.arange(8) < 4), X * (np.arange(8) >= 4)
    model = CovDenseSNNClassifier(STDP(32), encoder="level", augment=False, random_state=0)
    weights = (
        model.fit(left, y, X_unlabelled=right).tree_.nodes[0].network.weights.reshape(8, 8, 32)
    )
    assert 8 <= (weights[:, 4:].sum((0, 1)) > weights[:, :4].sum((0, 1))).sum() <= 24


def test_colour_images_of_another_size(digits):
    X, y = digits.train
    large = np.kron(X, np.ones((3, 2)))[..., None] * [1.0, 0.5, 0.1]
    model = CovDenseSNNClassifier(encoder=CNNEncoder(epochs=8), random_state=0).fit(
        large[200:], y[200:]
    )
    assert model.score(large[:200], y[:200]) > 0.8


@pytest.mark.parametrize("unit", [FirstSpike(), Tempotron(), "conv-lif"])
def test_the_cnn_encoder_serves_any_unit(digits, unit):
    encoder = CNNEncoder("16C3-16C3", epochs=6)
    model = HybridSNNClassifier(unit, encoder=encoder, max_rounds=1, random_state=0, verbose=0)
    assert model.fit(*digits.train).score(*digits.test) > 0.85


def test_noise_in_training_carries_over_to_noisy_images(digits):
    (X, y), (clean, labels) = digits
    noisy = np.maximum(clean, backgrounds.static(len(clean), 8, np.random.default_rng(0)) // 20)
    plain, hardened = (
        CovDenseSNNClassifier(encoder=CNNEncoder(augment=own, epochs=30), random_state=0)
        .fit(X, y)
        .score(noisy, labels)
        for own in ("warp", "noise")
    )
    assert hardened > plain + 0.05


def test_max_time_reaches_the_cnn(digits, covdense):
    model = CovDenseSNNClassifier(encoder=CNNEncoder(epochs=10**9), max_time=1, random_state=0)
    assert model.fit(*digits.train).score(*digits.test) > 0.3  # Without the limit it would not end.


def test_max_ops_shrinks_the_cnn(covdense, digits):
    model = CovDenseSNNClassifier(max_ops=150_000, random_state=0).fit(*digits.train)
    assert model.cost(digits.test.x).ops <= 150_000
    assert model.score(*digits.test) > 0.85
    assert covdense.model_.parameters > 70_000 + 128 * 90 > model.model_.parameters
    with pytest.raises(InputError, match=r"at least [\d,]+ for a CNN"):
        CovDenseSNNClassifier(max_ops=5000).fit(*digits.train)


def test_a_few_rows_of_noise_are_not_scored_as_learned():
    rng = np.random.default_rng(0)
    noise = rng.integers(17, size=(240, 8, 8), dtype=np.uint8)
    model = CovDenseSNNClassifier(random_state=0).fit(noise[:40], np.arange(40) % 2)
    assert model.validation_score_ < 0.75
    assert model.predict_proba(noise[40:]).max(axis=1).mean() < 0.75


def test_a_rare_class_survives(digits):
    (X, y), (X_test, y_test) = digits
    rows = np.append(np.flatnonzero(y < 2), np.flatnonzero(y == 8)[:6])
    model = CovDenseSNNClassifier(random_state=0).fit(X[rows], y[rows])
    assert (model.predict(X_test[y_test == 8]) == 8).mean() > 0.6


def test_sample_weights_reach_the_cnn(digits):
    X, y = (part[:300] for part in digits.train)
    model = CovDenseSNNClassifier(encoder=CNNEncoder(epochs=20), augment=True, random_state=0)
    model.fit(np.concatenate([X, X]), np.append(y, 9 - y), np.repeat([1, 1e-6], 300))
    assert model.score(*digits.test) > 0.8


def test_it_is_a_transformer_in_a_pipeline(digits):
    model = CovDenseSNNClassifier(STDP(12), encoder="level", augment=False)
    frame = make_pipeline(model).set_output(transform="pandas").fit_transform(*digits.test)
    assert frame.shape == (len(digits.test.x), 12)


def test_gabor_features_tell_angles_apart():
    bars = np.zeros((2, 12, 12), np.uint8)
    bars[0, :, 6] = bars[1, 6] = 255
    code = GaborEncoder().fit(bars, np.arange(2), np.arange(2), 0)
    assert code.prepare(bars)[:, 1, 1].argmax(axis=1).tolist() == [0, 2]
    assert not code.encode(code.prepare(np.full((1, 12, 12), 200, np.uint8))).fired.any()


@pytest.mark.parametrize("name", ["covdense", "un-stdp", "csnn", "s1c1"])
def test_the_recipes_learn_and_are_saved(digits, name, tmp_path):
    X, y = digits.train
    X = np.pad(np.kron(X, np.ones((2, 2), np.uint8)), [(0, 0), (1, 1), (1, 1)])
    model = recipe(name, random_state=0, verbose=0).fit(X[300:], y[300:])
    assert model.score(X[:300], y[:300]) > 0.6
    model.save(tmp_path / "model")
    twin = load(tmp_path / "model")
    assert type(twin) is type(model)
    assert_array_equal(twin.predict_proba(X[:50]), model.predict_proba(X[:50]))


@pytest.mark.parametrize(
    ("layout", "message"), [("6C6-P-P", "layout must be"), ("6C6-12C5", "too small")]
)
def test_a_bad_layout_is_explained(digits, layout, message):
    with pytest.raises(InputError, match=message):
        CovDenseSNNClassifier(encoder=CNNEncoder(layout)).fit(*digits.train)


def test_the_command_line(run, digits, tmp_path):
    np.save(tmp_path / "more.npy", digits.test.x)
    options = "--unit", "stdp", "--noise", "--unlabelled", tmp_path / "more.npy", "--json"
    trained = json.loads(run("train", "digits", *options, "-o", tmp_path / "model").out)
    assert trained["accuracy"] > 0.9
    assert load(tmp_path / "model").encoder.augment == "noise"
    assert (
        json.loads(run("evaluate", tmp_path / "model", "digits", "--json").out)["macs"]
        == trained["macs"]
        > 0
    )
    assert "needs --unit stdp" in run("train", "digits", "--unlabelled", "digits", status=2).err
    assert "needs the cnn" in run("train", "digits", "--recipe", "s1c1", "--noise", status=2).err
