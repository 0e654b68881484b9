PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test setup

run: .venv/core
	$(BIN)/scrimmage train cartpole --out runs/cartpole
	$(BIN)/scrimmage eval runs/cartpole env=CartPole-v1

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist worksteal

setup: .venv/all

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: EXTRAS :=
.venv/all: EXTRAS := [all,dev]
.venv/core .venv/all: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	$(BIN)/python -m compileall -q src
	touch .venv/core $@
