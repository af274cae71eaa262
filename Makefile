PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

PEERS := $(subst .venv,.venv-peers,$(BIN))

.PHONY: demo test lint benchmark

demo: .venv/installed
	$(BIN)/allocator demo

# Each worker gets one core, so thread pools inside it would only wait for each other.
test: export OMP_NUM_THREADS = 1
test: .venv/installed
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed .venv-peers/installed
	$(if $(DATA),$(PEERS)/python benchmarks/commands.py $(DATA))
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/modules.py
	$(BIN)/python benchmarks/reading.py
	$(PEERS)/python benchmarks/ledger.py
	$(PEERS)/python benchmarks/ranking.py
	$(PEERS)/python benchmarks/markowitz.py
	$(PEERS)/python benchmarks/reporting.py
	$(PEERS)/python benchmarks/accounts.py

# skfolio installs cvxpy-base over cvxpy's files, so the peers live apart and cvxpy goes in again after them.
.venv-peers/installed: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/python -m pip install --quiet --constraint constraints.txt --editable . --requirement benchmarks/peers.txt
	$(PEERS)/python -m pip install --quiet --force-reinstall --no-deps cvxpy
	touch $@

# Most installed modules are never imported, so compiling them all would only slow the installation.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
