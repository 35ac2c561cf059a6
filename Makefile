PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/installed
	$(BIN)/hybridsnn train digits

test: lint
	$(BIN)/pytest

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

benchmark: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/mnist.py --peer-python .venv-peers/bin/python $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/pip install --quiet --group dev
	touch $@

# The peers get an environment of their own, with the versions that the docs' figures come from.
.venv-peers/installed:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch==2.13.0 'numpy<2.4' loguru brian2 tqdm
	.venv-peers/bin/pip install --quiet --no-deps spikingjelly==2.0.0 snntorch==1.0.0 bindsnet==0.3.4
	touch $@
