PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint compiled

demo: .venv/installed
	$(BIN)/elsewise demo

test: .venv/installed-dev
	$(MAKE) --no-print-directory -j2 lint compiled
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

# Once, so that the tests' processes do not each compile the package and the exact solver.
compiled:
	$(BIN)/python -m compileall -q src
	$(BIN)/elsewise demo credit --out build/demo-credit --overwrite

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
