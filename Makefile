PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup test lint demo

setup: .venv/ready

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Most tests wait for real processes, so more workers than cores still saves time.
test: setup
	$(BIN)/pytest --numprocesses 4 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" sh examples/pipeline/demo.sh
