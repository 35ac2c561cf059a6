"""Readers and named sets."""

import gzip
import hashlib
import shutil
import struct
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hybridsnn import InputError, datasets
from hybridsnn.datasets import load_data

X = np.arange(24, dtype=np.uint8).reshape(3, 2, 4)
Y = np.array([7, 8, 9], np.uint8)


def idx(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(
    ("images", "labels", "pack"),
    [
        ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", bytes),
        ("train-images.idx3-ubyte", "train-labels.idx1-ubyte", bytes),
        ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", gzip.compress),
        ("train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte", bytes),
        ("EMNIST-Train-Images-idx3-ubyte", "emnist-train-labels-idx1-ubyte", gzip.compress),
    ],
)
def test_idx_images_find_their_labels(tmp_path, images, labels, pack):
    (tmp_path / images).write_bytes(pack(idx(X)))
    (tmp_path / labels).write_bytes(pack(idx(Y)))
    for source in tmp_path, tmp_path / images:
        data = load_data(source)
        assert_array_equal(data.train.x, X, strict=True)
        assert_array_equal(data.train.y, Y, strict=True)
        assert data.test is None


def test_idx_numbers_are_big_endian(tmp_path):
    (tmp_path / "x").write_bytes(idx((X - 1.5).astype(">f4"), 0x0D))
    assert_array_equal(load_data(tmp_path / "x").train.x, X - 1.5)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x", b"", "empty"),
        ("x", b"a,b\n1,2\n", "not in a format"),
        ("x", idx(X)[:6], "truncated"),
        ("x", idx(X)[:-1], "truncated"),
        ("x", idx(X) + b"0", "extra bytes"),
        ("x", gzip.compress(idx(X), mtime=0)[:-9], "truncated"),
        ("x", struct.pack(">HBB2I", 0, 8, 2, 2**31, 2**31), "16 GiB"),
        ("x", idx(Y), "holds labels"),
        ("x.npz", b"PK\x03\x04 and no more", "damaged"),
        ("x.npy", b"1,2,3,4,5,6,7,8", "not a NumPy file"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        load_data(tmp_path / name)


def test_npz_keys_may_have_any_case_and_labels_any_usual_form(tmp_path):
    np.savez(
        tmp_path / "a.npz", X_train=X, Y_train=Y[:, None], x_test=X[:1], y_test=[b"caf\xc3\xa9"]
    )
    data = load_data(tmp_path / "a.npz")
    assert_array_equal(data.train.y, Y)
    assert data.held_out.y.tolist() == ["café"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": X}, "it has images"),
        ({"x": X, "x_train": X}, "both"),
        ({"x": X, "y": Y[:2]}, "one label for each row"),
        ({"x": X, "y": np.eye(3)}, "one label for each row"),
        ({"x": X, "y": [1, np.nan, 2]}, "row 1"),
        ({"x": X, "y": Y.astype(object)}, "unsafe"),
    ],
)
def test_a_bad_npz_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "a.npz")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve an empty folder on loopback as MNIST's home. Yield it, and the paths asked for."""
    folder, asked = tmp_path / "served", []
    folder.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(datasets, "MNIST_URL", f"http://127.0.0.1:{http.server_port}/")
        monkeypatch.setenv("HYBRIDSNN_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, asked
        http.shutdown()


def test_the_official_files_are_downloaded_once(shared, server):
    folder, asked = server
    shutil.copytree(shared / "mnist", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    load_data("mnist")
    data = load_data("mnist")
    assert len(asked) == 4
    assert (data.train.x.sum(), data.test.x.sum()) == (1_567_298_545, 264_923_200)
    assert data.test.y[:3].tolist() == [7, 2, 1]


def test_a_wrong_download_is_refused_and_a_later_right_one_used(server, tmp_path, monkeypatch):
    folder, _ = server
    files = {"train-images-idx3-ubyte.gz": idx(X), "train-labels-idx1-ubyte.gz": idx(Y)}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setattr(datasets, "MNIST_SHA256", sums)
    with pytest.raises(InputError, match=r"Could not download.*404.*put the file in"):
        load_data("mnist")
    for name in files:
        (folder / name).write_bytes(b"a login page")
    with pytest.raises(InputError, match="does not match"):
        load_data("mnist")
    assert not list((tmp_path / "cache" / "mnist").iterdir())
    for name, content in files.items():
        (folder / name).write_bytes(content)
    assert_array_equal(load_data("mnist").train.x, X)


def test_a_file_placed_by_hand_is_not_overwritten(server, tmp_path):
    placed = tmp_path / "cache" / "mnist" / "train-images-idx3-ubyte.gz"
    placed.parent.mkdir(parents=True)
    placed.write_bytes(b"something else")
    with pytest.raises(InputError, match="not the official file"):
        load_data("mnist")
    assert placed.read_bytes() == b"something else"
    assert server[1] == []
