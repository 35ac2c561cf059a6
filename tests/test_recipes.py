"""The paper's models and experiments, end to end on small data."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from hybridsnn import HybridSNNClassifier, datasets, load, recipe
from hybridsnn.encoders import BinaryEncoder, CSNNEncoder
from hybridsnn.reproduce import EXPERIMENTS
from hybridsnn.units import Mostafa

SMALL = {
    "t-hybrid": {"encoder__size": 3, "encoder__maps": 12, "unit__epochs": 5},
    "t-adaboost": {"encoder__size": 3, "encoder__maps": 12, "unit__epochs": 5},
    "m-hybrid": {"unit__neurons": 100, "unit__epochs": 10},
}


def fit(name, digits, **changes):
    settings = {"max_rounds": 3, "random_state": 0, "boosting__gate": "off"} | SMALL[name] | changes
    return recipe(name, **settings).fit(*digits.train)


@pytest.mark.parametrize("name", SMALL)
def test_a_recipe_learns_repeats_itself_and_survives_saving(name, digits, tmp_path):
    model, X = fit(name, digits), digits.test.x
    expected = model.predict_proba(X)
    assert model.score(*digits.test) > 0.8
    assert [len(past.candidates) for past in model.history_] == (
        [1] * 3 if "ada" in name else [1, 2, 3]
    )
    assert_array_equal(np.vstack([model.predict_proba(row[None]) for row in X[:20]]), expected[:20])
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").cost(X) == model.cost(X)
    assert load(tmp_path / "m").get_params() == model.get_params()
    refitted = fit(name, digits, n_jobs=1, cache_size=0)
    for twin in load(tmp_path / "m"), pickle.loads(pickle.dumps(model)), refitted:
        assert_array_equal(twin.predict_proba(X), expected)


@pytest.mark.parametrize("name", ["t-hybrid", "m-hybrid"])
def test_inherited_weights_are_the_starting_point(name, digits):
    settings = {"topology": "flat", "max_rounds": 2, "unit__learning_rate": 1e-7}
    for inherit in True, False:
        model = recipe(name, **SMALL[name] | settings, inherit_weights=inherit, random_state=0)
        model.set_params(boosting__gate="off").boosting.admits = lambda *_: True
        model.boosting.finish = lambda job, grown: grown
        first, second = (n.network.to_arrays() for n in model.fit(*digits.test).tree_.nodes)
        assert all(np.allclose(first[key], second[key], atol=1e-4) for key in first) == inherit


def test_mostafa_learns_from_sparse_spikes(digits):
    X, y = digits.train.x.reshape(-1, 64), digits.train.y
    model = HybridSNNClassifier(Mostafa(neurons=64, epochs=20), max_rounds=1, random_state=0)
    assert model.fit(X, y).validation_score_ > 0.8


def test_samme_plans_the_default_unit_for_a_budget(digits):
    settings = {"max_ops": 3000, "max_rounds": 3, "augment": False, "random_state": 0}
    model = HybridSNNClassifier(boosting="samme", **settings).fit(*digits.train)
    assert len(model.tree_.nodes) > 1
    assert model.cost(digits.test.x).ops <= 3000


def test_augmentation_that_an_encoder_lacks_is_refused(digits):
    with pytest.raises(ValueError, match="BinaryEncoder has none"):
        recipe("m-hybrid", augment=True).fit(*digits.test)


def test_mostafas_weights_are_counted_as_the_paper_counts_them(digits):
    model = fit("m-hybrid", digits, max_rounds=1, unit__hidden_layers=2, unit__reference=False)
    cost = model.cost(digits.test.x)
    assert cost.dense_weights == cost.parameters == 64 * 100 + 100 * 100 + 100 * 10
    assert 64 * 100 < cost.synaptic_ops <= cost.parameters
    assert model.score(*digits.test) > 0.8


def test_the_papers_energy_formula_gives_its_tables(model, digits):
    cost = replace(model.cost(digits.test.x), dense_weights=6_470_000)
    joules = [cost.paper_energy(hardware) for hardware in ("gpu", "cpu", "truenorth")]
    assert_allclose(joules, [1.16e-4, 2.78e-4, 8.09e-5], rtol=5e-3)


def test_bright_pixels_fire_at_once_and_dark_ones_late():
    X = np.array([[[0, 127], [128, 255]]], np.uint8)
    code = BinaryEncoder().fit(X, np.zeros(1, int), np.arange(1), 0)
    assert code.encode(code.prepare(X)).z.tolist() == [[6, 6, 1, 1]]


def test_csnn_spikes_are_the_latencies_of_pytorchs_features():
    X = np.random.default_rng(0).integers(256, size=(30, 13, 16, 3), dtype=np.uint8)
    code = CSNNEncoder(maps=4, epochs=1).fit(X, np.arange(30) % 2, np.arange(30), 0)
    images = torch.tensor(X).permute(0, 3, 1, 2) / 255
    maps = torch.conv2d(images, torch.tensor(code.filters), torch.tensor(code.bias))
    features = torch.max_pool2d(maps, 2).relu().flatten(1).numpy()
    expected = np.where(features > 0, 1 - features / features.max(), np.inf)
    assert_allclose(np.log(code.encode(code.prepare(X)).z) / np.log(5), expected, atol=1e-5)
    assert code.worst_case.macs == 4 * 3 * 25 * 8 * 12  # The ninth row fills no square.


def test_without_pytorch_training_names_the_extra_and_predicting_works(digits, tmp_path):
    fit("t-hybrid", digits, max_rounds=1).save(tmp_path / "m")
    np.savez(tmp_path / "d.npz", x=digits.test.x, y=digits.test.y)
    script = (
        "import sys\n"
        "class NoTorch:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'torch': raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, NoTorch())\n"
        "from hybridsnn.cli.app import main; main()"
    )

    def run(*words):
        command = [sys.executable, "-c", script, *words]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert "accuracy" in run("evaluate", "m", "d.npz").stdout
    refused = run("train", "d.npz", "--recipe", "t-hybrid")
    assert refused.returncode == 2
    assert 'pip install ".[torch]"' in refused.stderr


def test_the_command_line_trains_prunes_and_prices_a_recipe(run, tmp_path, digits):
    whole, small = tmp_path / "whole", tmp_path / "small"
    options = "--recipe", "m-hybrid", "--max-rounds", 3, "--epochs", 2, "-o", whole, "--json"
    trained = json.loads(run("train", "digits", *options).out)
    assert len(trained["nodes"]) == 3
    pruned = json.loads(
        run("prune", whole, "--nodes", 1, "--data", "digits", "-o", small, "--json").out
    )
    assert (
        pruned["accuracy"]
        == load(small).score(*digits.test)
        == load(whole).prune(1).score(*digits.test)
    )
    assert pruned["paper_energy"]["cpu"] == pytest.approx(42.9e-12 * (64 * 800 + 8000))
    assert "loihi" in run("evaluate", small, "digits", "--energy").out
    assert "No node fits" in run("prune", whole, "--max-ops", 9, "-o", small, status=2).err
    assert "recipe must be" in run("train", "digits", "--recipe", "x", status=2).err


def test_a_default_model_pruned_to_a_budget_is_its_own_beginning(model, digits):
    X, first = digits.test.x, model.tree_.nodes[0].network
    assert_array_equal(
        model.prune(max_parameters=first.parameters).predict(X), next(model.staged_predict(X))
    )
    assert_array_equal(model.prune(max_ops=1e9).predict_proba(X), model.predict_proba(X))


@pytest.fixture
def small_mnist(monkeypatch, digits, tmp_path):
    """Stand in for the named sets with enlarged digits."""
    parts = (
        split._replace(
            x=15 * np.pad(split.x[:400].repeat(2, 1).repeat(2, 2), [(0, 0), (0, 2), (0, 2)]),
            y=split.y[:400],
        )
        for split in digits
    )
    data = type(digits)(*parts)
    monkeypatch.setitem(datasets.NAMED, "mnist", lambda say: data)
    monkeypatch.setattr(datasets, "_mnist", lambda say: data)
    colour = (
        split._replace(x=split.x[:40, ..., None].repeat(3, 3), y=split.y[:40]) for split in digits
    )
    photographs = type(digits)(*colour)
    monkeypatch.setitem(datasets.NAMED, "cifar10", lambda say: photographs)
    monkeypatch.setenv("HYBRIDSNN_DATA", str(tmp_path))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_experiment_runs_once_and_saves_its_rows(
    name, run, small_mnist, tmp_path, monkeypatch
):
    command = "reproduce", name, "--quick", "--json", "-o", tmp_path
    rows = json.loads(run(*command).out)
    assert {"name", "published", "measured", "sd", "runs"} <= rows[0].keys()
    assert all(np.isfinite(row["measured"]) and row["runs"] == 1 for row in rows)
    assert json.loads((tmp_path / f"{name}-quick.json").read_text())["rows"] == rows
    has_figure = any("figure" in label for label in EXPERIMENTS[name].covers) or "pictures" in name
    assert (tmp_path / f"{name}-quick.png").exists() == has_figure
    if "pictures" not in name:
        monkeypatch.delattr(HybridSNNClassifier, "_fit")
    assert json.loads(run(*command).out) == rows


def test_experiments_are_listed_and_also_go_by_the_papers_numbers(run, small_mnist, tmp_path):
    assert "m-hybrid-mnist" in run("reproduce").out
    assert "84.51" in run("reproduce", "figure-5", "--quick", "-o", tmp_path).out
    assert "There are: " in run("reproduce", "table-50", status=2).err
