import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import save_file

from hybridsnn import HybridSNNClassifier, ModelFileError, load, modelfile
from hybridsnn.units import FirstSpike

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("*.safetensors")), ids=lambda p: p.stem)
def test_every_released_format_opens_and_gives_its_recorded_answers(stored):
    loaded, recorded = load(stored), np.load(stored.with_suffix(".npz"))
    assert_array_equal(loaded.predict(recorded["x"]), recorded["labels"])
    assert_array_equal(loaded.exit_nodes(recorded["x"]), recorded["exits"])
    assert_allclose(loaded.predict_proba(recorded["x"]), recorded["probabilities"], atol=2e-3)
    assert loaded.cost(recorded["x"]).ops == pytest.approx(recorded["ops"], rel=1e-3)


def test_the_current_format_has_a_stored_file():
    assert list(FIXTURES.glob(f"v{modelfile.FORMAT_VERSION}-*.safetensors"))


def test_a_new_process_gets_the_same_answers_without_scikit_learn(model, digits, path):
    script = (
        "import pickle, sys; from hybridsnn.modelfile import load_model;"
        "model, _ = load_model(sys.argv[1]);"
        "trace = model.trace(pickle.load(sys.stdin.buffer), count=True);"
        "assert 'sklearn' not in sys.modules;"
        "answers = model.labels(trace), model.probabilities(trace), trace.exits, model.cost(trace);"
        "pickle.dump(answers, sys.stdout.buffer)"
    )
    X = digits.test.x
    output = subprocess.check_output([sys.executable, "-c", script, path], input=pickle.dumps(X))
    labels, probabilities, exits, cost = pickle.loads(output)
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(probabilities, model.predict_proba(X))
    assert_array_equal(exits, model.exit_nodes(X))
    assert cost == model.cost(X)


def test_the_file_is_the_same_after_predicting_and_after_loading(model, digits, path, tmp_path):
    loaded = load(path)
    for estimator in model, loaded:
        estimator.cost(digits.test.x)
        estimator.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_a_refused_last_round_is_in_neither_the_model_nor_its_file(model, path):
    assert not model.history_[-1].accepted
    kept = [past.candidates[past.winner] for past in model.history_ if past.accepted]
    for estimator in model, load(path):
        assert [node.parent for node in estimator.tree_.nodes] == [past.parent for past in kept]
        assert estimator.validation_score_ == kept[-1].accuracy


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-3, 2**62]),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["007", 'é"\n']),
        np.array(["NA", "None"], object),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_names_and_settings_survive(classes, tmp_path):
    X, y = pd.DataFrame({"größe": np.arange(20) % 2}), classes[np.arange(20) % 2]
    fitted = HybridSNNClassifier(FirstSpike(neurons=32), max_ops=np.int64(900), random_state=0)
    fitted.fit(X, y).save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert_array_equal(loaded.predict(X), y, strict=True)
    assert loaded.feature_names_in_.tolist() == ["größe"]
    assert loaded.get_params() == fitted.get_params()


def rewrite(path, change):
    """Edit the file, and give it the checksum that a careful forger would."""
    with safe_open(path, framework="numpy") as file:
        header = json.loads(file.metadata()["hybridsnn"])
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    del header["checksum"]
    change(header, arrays)
    header["checksum"] = modelfile._checksum(header, arrays)
    save_file(arrays, path, {"hybridsnn": json.dumps(header)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:100], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "altered"),
        (lambda content: content.replace(b'weight\\": 1.0', b'weight\\": 2.0'), "altered"),
        (lambda content: pickle.dumps({"a": "model"}), "not a safetensors file"),
        (lambda content: content.replace(b'"hybridsnn"', b'"otherwise"'), "not a hybridsnn model"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelFileError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, a: h.update(version=99, novelty=1), "version 99.*Upgrade"),
        (lambda h, a: h["nodes"][0].update(kind="os.system"), "'os.system', which is not known"),
        (lambda h, a: h["nodes"][0].update(parent=0), "after its parent"),
        (lambda h, a: h["nodes"][0].update(weight="1"), "bad header: nodes.0.weight"),
        (lambda h, a: h["classes"].pop(), "scores of shape"),
        (lambda h, a: a["nodes.0.layer.fields"].fill(10**6), "input that does not exist"),
        (lambda h, a: a["nodes.0.layer.n_inputs"].fill(10**3), "1000 inputs"),
        (lambda h, a: a["nodes.0.readout.shape"].fill(2**30), "consistent"),
        (lambda h, a: a["nodes.0.bias"].fill(np.nan), "NaN"),
        (lambda h, a: a["encoder.channels"].fill(1), "channel that the images do not have"),
        (lambda h, a: a.pop("encoder.ramps"), "ramps"),
    ],
)
def test_a_newer_or_inconsistent_file_is_named(path, change, message):
    rewrite(path, change)
    with pytest.raises(ModelFileError, match=message):
        load(path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole_and_no_litter(model, path, monkeypatch, failure):
    def fail(_):
        raise failure

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        model.save(path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_the_permissions(model, path, tmp_path):
    path.write_bytes(b"old")
    path.chmod(0o600)
    (tmp_path / "link").symlink_to(path)
    model.save(tmp_path / "link")
    assert load(path).tree_.depth == model.tree_.depth
    assert path.stat().st_mode & 0o777 == 0o600
