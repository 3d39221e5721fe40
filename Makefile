PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-fast test-distributed test-install bench lint docs pins ui

# Compiled here for where Python is told to write no bytecode: each of Airflow's tasks is a new process.
setup: .venv/installed
	@$(BIN)/python -m compileall -q weave_airflow

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Weave needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.txt --editable .
	touch $@

demo: setup
	$(BIN)/weave demo $(ARGS)

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

test-fast: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not e2e and not slow" $(ARGS)

test-distributed: setup
	$(BIN)/pytest tests/distributed $(ARGS)

test-install: setup
	$(BIN)/pytest tests/installed $(ARGS)

bench: setup
	home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && for benchmark in benchmarks/*_speed.py; do \
		AIRFLOW_HOME=$$home $(BIN)/python -m benchmarks.$$(basename $$benchmark .py) || exit; done

lint: setup ui/node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix ui run --silent lint

# The bundle is committed, so only `make ui` and `make lint` need Node.
ui: ui/node_modules/.package-lock.json
	npm --prefix ui run --silent build

ui/node_modules/.package-lock.json: ui/package-lock.json
	npm --prefix ui ci

docs: setup
	$(BIN)/python docs/generate.py

pins:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		--output-file requirements.txt pyproject.toml
