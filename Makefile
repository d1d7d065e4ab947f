PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo install test check check-deploy chaos bench-throughput

demo: .venv/.serving
	$(BIN)/rotorwatch demo

install: .venv/.everything

test: install
	$(BIN)/pytest

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-deploy: install
	$(BIN)/pytest tests/deploy

chaos: install
	$(BIN)/python -m tests.chaos

bench-throughput: install .venv/peers/.installed
	$(BIN)/python -m benchmarks.throughput

# A .venv that another Python made, or whose interpreter is gone, is rebuilt.
ifeq ($(filter $(PYTHON_VERSION).%,$(shell $(BIN)/python --version 2>/dev/null)),)
.PHONY: .venv/pyvenv.cfg
endif
.venv/pyvenv.cfg:
	python=$$(scripts/find-python) && "$$python" -m venv --clear .venv

.venv/.serving: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo "Installing what serving needs into .venv"
	$(INSTALL) .
	touch $@

.venv/.everything: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo "Installing every extra into .venv; torch alone is a download of some gigabytes"
	$(INSTALL) ".[train,dev]"
	touch $@ .venv/.serving

# Quix Streams pins packages of its own, so it stays out of the project's environment.
.venv/peers/.installed: benchmarks/throughput/requirements.txt .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --upgrade --target .venv/peers --requirement $<
	touch $@
