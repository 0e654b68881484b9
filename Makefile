PYTHON ?= python3
BIN := .venv/bin

PLATFORMS ?= .platforms
export PLATFORMS

.PHONY: run check test lint pytest setup programs test-windows test-arm test-floors gpu-wheels gpu-check

run: .venv/core
	$(BIN)/scrimmage train cartpole --out runs/cartpole
	$(BIN)/scrimmage eval runs/cartpole env=CartPole-v1

# The tests compile the modules that they import, which is far quicker than compiling all that are installed.
unexport PYTHONDONTWRITEBYTECODE
test:
	$(MAKE) -j 2 setup programs INSTALL_FLAGS=--no-compile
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

# Other systems, under Wine and QEMU. These take minutes, and their first time downloads some hundred MB.
ELSEWHERE := -m pytest -q --noconftest -p no:cacheprovider
test-windows: .venv/core
	tools/windows.sh $(ELSEWHERE) tests/test_platforms.py

test-arm: .venv/core
	tools/arm.sh $(ELSEWHERE) tests/test_platforms.py -k digest_is_the_same
	tools/arm.sh -m pytest -q -p no:cacheprovider tests/test_kernels.py -m "not slow"

# The lowest versions that pyproject.toml allows. It keeps a PyTorch that PYTHON has, if that is the one.
test-floors:
	$(PYTHON) -m venv --system-site-packages $(PLATFORMS)/lowest
	$(PLATFORMS)/lowest/bin/python -m pip install --quiet --editable . hypothesis pytest \
		$$($(PYTHON) tools/requirements.py --floors)
	NUMBA_CACHE_DIR=$(abspath $(PLATFORMS))/lowest/numba $(PLATFORMS)/lowest/bin/python -m pytest -q \
		tests/test_kernels.py tests/test_platforms.py tests/test_devices.py -k "not mortal"

# For a machine with a GPU, PyTorch, Numba and pytest, but no network. Make gpu-wheels first, and take .wheels along.
SMALL := ale-py beautifulsoup4 cloudpickle execnet farama-notifications filelock gymnasium hypothesis msgspec psutil \
	pytest-xdist rich sortedcontainers soupsieve stable-baselines3 threadpoolctl tomlkit
gpu-wheels:
	$(PYTHON) -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 --dest .wheels \
		$(foreach glibc,17 27 28 34,--platform manylinux_2_$(glibc)_x86_64) --platform manylinux2014_x86_64 \
		--constraint constraints.txt $(SMALL)

gpu-check: export PYTHONPATH := $(abspath src):$(abspath .wheels/unpacked)
gpu-check:
	$(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target .wheels/unpacked .wheels/*.whl
	$(PYTHON) -c "import torch; torch.cuda.get_device_name()"
	timeout 240 $(PYTHON) -m pytest -q -n 8 tests/test_cuda.py; status=$$?; \
		timeout 210 $(PYTHON) benchmarks/gpu.py && exit $$status

setup: .venv/all

# The report's tests need Chromium, and those of MuJoCo's films need OSMesa.
programs:
	@command -v chromium || command -v chromium-browser || command -v google-chrome || $(call install,chromium)
	@ldconfig -p | grep OSMesa || $(call install,libosmesa6)
install = (apt-get update -qq && apt-get install -qq -y --no-install-recommends $(1) > /dev/null) || \
	(echo "Install $(1), and try again." && false)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: EXTRAS :=
.venv/all: EXTRAS := [all,dev]
.venv/core .venv/all: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(INSTALL_FLAGS) --constraint constraints.txt --editable '.$(EXTRAS)'
	$(BIN)/python -m compileall -q src
	touch .venv/core $@
