import hashlib
import os
from pathlib import Path

ROOT = Path(__file__).parent.parent

# Numba's cache misses an edit to a callee in another file, so each state of the source has its own.
_source = b"".join(path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py")))
_cache = ROOT / ".numba_cache" / hashlib.sha256(_source).hexdigest()[:12]
os.environ["NUMBA_CACHE_DIR"] = str(_cache)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from hybridsnn import HybridSNNClassifier  # noqa: E402
from hybridsnn.cli.app import main  # noqa: E402
from hybridsnn.datasets import load_data  # noqa: E402

settings.register_profile("seeded", deadline=None, derandomize=True, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def digits():
    return load_data("digits")


@pytest.fixture(scope="session")
def model(digits):
    """A default model with several nodes. Tests must not change it."""
    fitted = HybridSNNClassifier(random_state=0, verbose=0).fit(*digits.train)
    assert len(fitted.tree_.nodes) > 1
    return fitted


@pytest.fixture
def run(monkeypatch, capsys):
    """Run the command line in this process, and return what it printed."""

    def run(*arguments, status=0):
        monkeypatch.setattr("sys.argv", ["hybridsnn", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param
