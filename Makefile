PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[postgres,alerts,oidc,dev]"
	touch $@

run: install
	$(BIN)/stoker demo

# Most tests wait on real processes, so more of them than cores run at once.
test: install
	$(BIN)/pytest --numprocesses 3

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict stoker dashboard
	$(BIN)/lint-imports
