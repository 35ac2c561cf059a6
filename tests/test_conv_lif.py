"""`ConvLIF` as users meet it. The GPU cases are skipped without one."""

import gc
import json
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from hybridsnn import HybridSNNClassifier, InputError, choice, devices, load
from hybridsnn.cli import train
from hybridsnn.errors import MissingExtraError
from hybridsnn.units import ConvLIF, FirstSpike
from hybridsnn.units.conv_lif.training.fast import FastLearner
from hybridsnn.units.conv_lif.training.jitter import Jitter


def fit(data, unit=None, **settings):
    settings = {"max_rounds": 1, "augment": True, "random_state": 0, "verbose": 0} | settings
    return HybridSNNClassifier(unit or ConvLIF(maps=16, epochs=6), **settings).fit(*data)


def test_it_learns_and_predicts_the_same_everywhere(digits, device, tmp_path):
    model = fit(digits.train, device=device)
    X, y = digits.test
    assert model.score(X, y) > 0.93
    probabilities, cost = model.predict_proba(X), model.cost(X)
    assert_array_equal(model.predict_proba(X[7:8]), probabilities[7:8])
    model.save(tmp_path / "model")
    for twin in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(twin.set_params(device="cpu").predict_proba(X), probabilities)
        assert twin.cost(X) == cost
    np.save(tmp_path / "x.npy", X)
    script = (
        "import sys, hybridsnn, numpy as np;"
        "np.save('p.npy', hybridsnn.load('model').predict_proba(np.load('x.npy')));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "p.npy"), probabilities)


def test_a_seed_fixes_the_model_whatever_the_threads(digits, device):
    unit = ConvLIF(maps=16, epochs=1, batch=128)
    one, three = (fit(digits.train, unit, n_jobs=n, device=device) for n in (1, 3))
    assert_array_equal(one.predict_proba(digits.test.x), three.predict_proba(digits.test.x))


@pytest.mark.parametrize(
    "unit", [ConvLIF(maps=16, epochs=3), ConvLIF("lee", "fitted", 16, 16, 3, learning_rate=0.01)]
)
def test_a_child_learns_from_its_parents_feature_maps(digits, device, unit):
    X, y = digits.train
    model = fit(
        (X[:, 1:6, 2:6], y), unit, max_rounds=2, pool_size=None, device=device, augment=False
    )
    (child,) = (tried for tried in model.history_[1].candidates if tried.parent == 0)
    assert child.accuracy > 0.4
    assert np.isfinite(child.objective)


def test_memory_stays_flat_over_many_fits(digits, device):
    held = []
    for _ in range(4):
        model = fit(
            [part[:300] for part in digits.train], ConvLIF(maps=16, epochs=1), device=device
        )
        model.predict(digits.test.x[:5])
        network = weakref.ref(model.tree_.nodes[0].network)
        del model
        gc.collect()
        assert network() is None
        held.append(torch.cuda.memory_allocated() if device == "cuda" else 0)
    assert held[-1] <= held[1]


def test_rounds_climb_from_a_small_node_through_a_child(digits):
    model = fit(digits.train, ConvLIF(), max_rounds=20, max_time=4, augment=False, device="cpu")
    assert [[tried.parent for tried in past.candidates] for past in model.history_[:2]] == [
        [None],
        [0, None],
    ]
    assert model.history_[2].effort > 5 * model.history_[0].effort
    assert model.score(*digits.test) > 0.9


def test_sample_weights_decide_what_is_learned(digits):
    X, y = digits.train
    twice, swapped = np.concatenate([X[:400]] * 2), np.concatenate([y[:400], 9 - y[:400]])
    model = HybridSNNClassifier(
        ConvLIF(maps=16, epochs=3), max_rounds=1, augment=False, random_state=0
    )
    model.fit(twice, swapped, sample_weight=np.repeat([1, 30], 400))
    assert model.score(X[400:], 9 - y[400:]) > 0.8


def test_a_diverging_run_is_an_error(digits):
    unit = ConvLIF("lee", "fitted", 16, 4, 1, learning_rate=1e38)
    with pytest.raises(FloatingPointError, match="Lower the unit's learning_rate"):
        fit([part[:100] for part in digits.train], unit)


def test_jitter_without_strength_moves_whole_pixels():
    jitter, rng = Jitter(16, 16, True, True, 1, 0), np.random.default_rng(0)
    image = torch.tensor(rng.integers(256, size=(16, 16, 3), dtype=np.uint8))
    moved = jitter(image.expand(400, -1, -1, -1), torch.tensor(jitter.draw(400, rng)))
    crops = {
        own[y : y + 12, x : x + 12].numpy().tobytes()
        for own in (image, image.flip(1))
        for y in range(5)
        for x in range(5)
    }
    assert {own[2:14, 2:14].numpy().tobytes() for own in moved} == crops


def chosen(X, max_ops=None, max_time=None):
    said = []
    return type(choice.choose_unit(X, np.arange(len(X)), max_ops, max_time, said.append)), said


def test_auto_takes_convolutions_for_colour_photographs_alone(monkeypatch):
    photos = np.random.default_rng(0).integers(256, size=(1000, 16, 16, 3), dtype=np.uint8)
    unit, (line,) = chosen(photos)
    assert unit is ConvLIF
    assert "conv-lif" in line
    drawings, grey = photos * (photos[..., :1] > 200), photos[..., :1].repeat(3, axis=3)
    for others in photos[..., 0], photos[:500], photos[:, :8], drawings, grey:
        assert chosen(others)[0] is FirstSpike
    assert chosen(photos, max_ops=1e5)[0] is chosen(photos, max_time=5)[0] is FirstSpike
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match=r'pip install ".\[torch\]"'):
        assert chosen(photos)[0] is FirstSpike


def test_epochs_on_the_command_line_do_not_change_the_unit():
    photos = np.random.default_rng(0).integers(256, size=(1000, 16, 16, 3), dtype=np.uint8)
    assert train._estimator(None, {"unit__epochs": 5}, photos).unit == ConvLIF(epochs=5)


def test_a_missing_extra_gpu_or_memory_says_what_to_do(digits, model, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "_why_no_gpu", devices._why_no_gpu.__wrapped__)
    with pytest.raises(InputError, match=r'no CUDA GPU.*set the device to "cpu"'):
        fit(digits.train, device="cuda")
    with pytest.raises(InputError, match="no CUDA GPU"):
        model.model_.trace(digits.test.x, device="cuda")
    with pytest.raises(InputError, match="needs images"):
        fit((digits.train.x.reshape(-1, 64), digits.train.y), augment=False)

    def run_out(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(FastLearner, "loss", run_out)
    with pytest.raises(MemoryError, match="Lower the unit's batch"):
        fit(digits.train)
    monkeypatch.setitem(sys.modules, "hybridsnn.units.conv_lif.training.trainer", None)
    with pytest.raises(MissingExtraError, match=r"\[torch\]"):
        fit(digits.train)


def test_the_command_line(run, device, tmp_path):
    options = (
        "--unit",
        "conv-lif",
        "--epochs",
        3,
        "--max-rounds",
        1,
        "--no-augment",
        "--device",
        device,
    )
    trained = json.loads(run("train", "digits", *options, "-o", tmp_path / "model", "--json").out)
    evaluated = json.loads(run("evaluate", tmp_path / "model", "digits", "--json").out)
    assert trained["accuracy"] == evaluated["accuracy"] > 0.9
    assert (
        "device must be"
        in run("predict", tmp_path / "model", "digits", "--device", "gpu", status=2).err
    )
