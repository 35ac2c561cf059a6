"""CIFAR-10, and the noisy digits: original or regenerated."""

import hashlib
import json
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hybridsnn import InputError, datasets
from hybridsnn.datasets import load_data, title
from hybridsnn.readers import Data, Split, cifar


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HYBRIDSNN_DATA", str(tmp_path))
    return tmp_path


@pytest.fixture
def large(digits, monkeypatch):
    """Digits of MNIST's size and range, which also stand in for it."""
    x, y = digits.train
    x = 15 * np.pad(x[:300].repeat(3, 1).repeat(3, 2), [(0, 0), (2, 2), (2, 2)])
    data = Data(Split(x, y[:300]), Split(x[:50], y[:50]))
    monkeypatch.setattr(datasets, "_mnist", lambda say: data)
    return data.train


def write_amat(path, x, y, delimiter=" ", newline="\n", encoding="utf-8"):
    path.parent.mkdir(exist_ok=True)
    table = np.column_stack([x.reshape(len(x), -1) / 255, y])
    np.savetxt(path, table, "%.5e", delimiter, newline, encoding=encoding)


@pytest.mark.parametrize("sideways", [False, True])
@pytest.mark.parametrize("style", [(), ("   ", "\r\n", "utf-8-sig"), ("\t", " \n\n")])
def test_amat_files_are_read_upright_however_they_are_spaced(large, tmp_path, sideways, style):
    write_amat(tmp_path / "a.AMAT", large.x.mT if sideways else large.x, large.y, *style)
    x, y = load_data(tmp_path / "a.AMAT").train
    assert_array_equal(x, large.x)
    assert_array_equal(y, large.y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "784 pixels and a label"),
        ("0 " * 784, "784 pixels and a label"),
        ("0 " * 785 + "\n0 1", "not a table of numbers"),
        ("0,5 " * 785, "not a table of numbers"),
        ("0 " * 785 + "\n" + "7 " * 785, "row 2 needs pixels from 0 to 1"),
        ("0 " * 784 + "nan", "row 1"),
    ],
    ids=range(6),
)
def test_a_bad_amat_file_is_explained(tmp_path, text, message):
    (tmp_path / "a.amat").write_text(text)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "a.amat")


@pytest.mark.parametrize("name", ["mnist-bg", "mnist-bg-rand"])
def test_regenerated_sets_repeat_and_say_what_they_are(large, cache, name, run):
    train, test = load_data(name)
    assert_array_equal(train.x, load_data(name).train.x)
    assert (train.x >= large.x).all()
    assert train.x[:, :2].std(axis=(1, 2)).mean() > 10
    assert (test.x != train.x[:50]).any(axis=(1, 2)).all()
    printed = run("train", name, "--max-time", 0.2, "-o", cache / "model").out
    assert f"{name} (regenerated)" in printed
    assert "regenerated" in json.loads(run("evaluate", cache / "model", name, "--json").out)["data"]


def test_original_files_win_and_the_larger_trains(large, cache):
    stem = cache / "mnist-bg" / "mnist_background_images"
    write_amat(stem.with_name(f"{stem.name}_train.amat"), large.x[:20], large.y[:20])
    with pytest.raises(InputError, match=r"images_test.amat is missing"):
        load_data("mnist-bg")
    write_amat(stem.with_name(f"{stem.name}_test.amat"), *large)
    train, test = load_data("mnist-bg")
    assert_array_equal(train.x, large.x)
    assert len(test.x) == 20
    assert title("mnist-bg") == "mnist-bg"


def test_cifar10_comes_from_its_archive_or_the_unpacked_folder(cache, monkeypatch):
    monkeypatch.setattr(cifar, "BATCH_ROWS", 2)
    rng, folder = np.random.default_rng(0), cache / "cifar10" / "cifar-10-batches-bin"
    x, y = rng.integers(256, size=(12, 32, 32, 3), dtype=np.uint8), rng.integers(10, size=12)
    folder.mkdir(parents=True)
    records = np.column_stack([y, *(x[..., colour].reshape(12, -1) for colour in range(3))])
    for name, part in zip(
        [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"], np.split(records, 6), strict=True
    ):
        part.astype(np.uint8).tofile(folder / f"{name}.bin")
    unpacked, archive = load_data("cifar10"), folder.with_name("cifar-10-binary.tar.gz")
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(folder, folder.name)
    (folder / "data_batch_3.bin").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"data_batch_3.bin"):
        load_data("cifar10")
    folder.rename(cache / "elsewhere")
    with pytest.raises(InputError, match="not the official file"):
        load_data("cifar10")
    monkeypatch.setitem(
        datasets.CIFAR_SHA256, archive.name, hashlib.sha256(archive.read_bytes()).hexdigest()
    )
    for train, test in unpacked, load_data("cifar10"):
        assert_array_equal(np.concatenate([train.x, test.x]), x)
        assert_array_equal(test.y, y[10:])
