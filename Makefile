PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: install run compiled test test-quick test-lowest lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[postgres,alerts,oidc,django,flask,sentry,dev]"
	touch $@

run: install
	$(BIN)/stoker demo --port $(PORT)

# Tests start hundreds of processes that write no bytecode, and each would compile the source.
compiled: install
	$(BIN)/python -m compileall -q stoker dashboard benchmarks/chaos benchmarks/harness

# Most tests wait on real processes, so more of them than cores run at once.
test: compiled
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# About a minute. It leaves out the tests that are marked slow, which tests/conftest.py explains.
test-quick: compiled
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m "not slow"

# The whole suite, on the lowest version of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct \
		--requirements pyproject.toml --all-extras --editable .
	.venv-lowest/bin/python -m compileall -q stoker dashboard
	.venv-lowest/bin/pytest --numprocesses 3 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict stoker dashboard
	$(BIN)/lint-imports
