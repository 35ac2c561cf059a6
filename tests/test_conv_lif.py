"""`ConvLIF` as users meet it. The GPU cases are skipped without one."""

import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from hybridsnn import HybridSNNClassifier, load
from hybridsnn.units import ConvLIF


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
