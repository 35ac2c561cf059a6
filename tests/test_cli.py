import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hybridsnn import load


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_train_evaluate_predict_and_inspect_agree_with_python(run, model, digits, tmp_path):
    path, (X, y) = tmp_path / "m", digits.test
    trained = run("train", "digits", "-o", path, "--json")
    assert "round 1" in trained.err
    assert load(path).predict_proba(X).tolist() == model.predict_proba(X).tolist()
    for result in trained, run("evaluate", path, "digits", "--json"):
        figures = json.loads(result.out)
        assert figures["accuracy"] == model.score(X, y) > 0.96
        assert figures.items() >= model.cost(X).as_dict().items()

    rows = list(csv.DictReader(io.StringIO(run("predict", path, "digits", "--probabilities").out)))
    assert [int(row["prediction"]) for row in rows] == model.predict(X).tolist()
    assert_allclose([float(r["probability_3"]) for r in rows], model.predict_proba(X)[:, 3], 1e-5)
    assert str(model.tree_) in run("inspect", path).out
    assert f"{model.score(X, y):.2%} on 360 rows" in run("evaluate", path, "digits").out


def test_without_test_rows_the_accuracy_is_called_what_it_is(run, digits, tmp_path):
    np.savez(tmp_path / "a.npz", x=digits.test.x, y=digits.test.y)
    options = "train", tmp_path / "a.npz", "--max-rounds", 1, "--no-augment", "--max-ops", 500, "-q"
    assert json.loads(run(*options, "--json").out)["accuracy_on"] == "validation"
    assert "on validation rows" in run(*options).out
    result = run(*options, "--test", "digits", "--json")
    assert result.err == ""
    assert json.loads(result.out)["rows"] == 360
    assert json.loads(result.out)["ops"] <= 500


def test_labels_stay_text(run, tmp_path):
    labels = np.array(["=1+1", "-3", 'a,"b"', "\x1b[2J"])
    np.savez(tmp_path / "a.npz", x=np.tile(np.eye(4), (10, 1)), y=np.tile(labels, 10))
    assert "\x1b" not in run("train", tmp_path / "a.npz", "-o", tmp_path / "m").out
    rows = list(csv.reader(io.StringIO(run("predict", tmp_path / "m", tmp_path / "a.npz").out)))
    assert rows[1:5] == [["'=1+1"], ["-3"], ['a,"b"'], [r"\x1b[2J"]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere", "not a file, a folder or a known set"),
        ("train digits -o missing/m", "Cannot write missing/m"),
        ("train digits -o .", "not a regular file"),
        ("train digits -o small.npz", "exists and is not a model file"),
        ("train digits --topology forest", "topology must be"),
        ("train digits --test small.npz", "Test rows have shape (4, 4)"),
        ("train digits --test nan.npz", "In the test rows, X holds NaN"),
        ("train bare.npy", "has no labels"),
        ("predict model small.npz", "the model takes (rows, 8, 8)"),
        ("predict model nan.npz", "NaN at index"),
        ("evaluate model bare.npy", "has no labels"),
        ("evaluate model words.npz", "No label in words.npz"),
        ("evaluate small.npz model", "not a hybridsnn model"),
        ("inspect nowhere", "nowhere: No such file"),
    ],
)
def test_a_mistake_gets_one_message_before_any_training(
    run, saved, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    np.savez("small.npz", x=np.zeros((2, 4, 4)), y=[0, 1])
    np.savez("nan.npz", x=np.full((2, 8, 8), np.nan), y=[0, 1])
    np.savez("words.npz", x=np.zeros((2, 8, 8)), y=["0", "1"])
    np.save("bare.npy", np.zeros((2, 8, 8)))
    result = run(*command.split(), status=2)
    assert result.out == ""
    assert result.err.startswith("error: ")
    assert result.err.count("\n") == 1
    assert message in result.err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "hybridsnn", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert "typer" in result.stderr
    assert "numpy" not in result.stderr
