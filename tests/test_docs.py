"""The manual's examples run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    exec("\n".join(examples(page, "python")), namespace)
    assert "model" in namespace


def test_command_line_examples_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (block,) = examples(ROOT / "docs" / "command-line.md", "sh")
    for line in block.splitlines():
        assert run(*shlex.split(line)[1:]).out


def test_the_reproduced_figures_are_the_saved_results():
    script = runpy.run_path(str(ROOT / "results" / "tabulate.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()
