PYTHON ?= python3
BIN := .venv/bin

.PHONY: run check test lint pytest setup browser

run: .venv/core
	$(BIN)/scrimmage train cartpole --out runs/cartpole
	$(BIN)/scrimmage eval runs/cartpole env=CartPole-v1

# The tests compile the modules that they import, which is far quicker than compiling all that are installed.
unexport PYTHONDONTWRITEBYTECODE
test:
	$(MAKE) -j 2 setup browser INSTALL_FLAGS=--no-compile
	$(MAKE) -j 2 lint pytest

check: setup
	$(MAKE) -j 2 lint pytest PYTEST_FLAGS='-m "not slow"'

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest:
	$(BIN)/pytest -q -n 3 --dist worksteal $(PYTEST_FLAGS)

setup: .venv/all

# The report's tests need Chromium.
browser:
	@command -v chromium || command -v chromium-browser || command -v google-chrome || \
		(apt-get update -qq && apt-get install -qq -y --no-install-recommends chromium > /dev/null) || \
		(echo "Install Chromium, and try again." && false)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: EXTRAS :=
.venv/all: EXTRAS := [all,dev]
.venv/core .venv/all: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(INSTALL_FLAGS) --constraint constraints.txt --editable '.$(EXTRAS)'
	$(BIN)/python -m compileall -q src
	touch .venv/core $@
