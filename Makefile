# Every target sets up what it needs. PYTHON picks the interpreter for a new VENV.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiled ahead, since tests and benchmarks start many processes.
SOURCE := src/fairlog domain streams projections
COMPILED := $(abspath $(VENV))/compiled
# A folder with the public itp/ and openb/ traces, for the benchmarks that use them.
TRACES ?= traces
# What `make quick` leaves out besides the property tests: long runs, and tests that start a server.
SLOW := $(addprefix domain/test_,conformance determinism entitlement policy_version safety size) \
	$(addprefix explain/test_,archived journal last_lines) files/test_running

.PHONY: demo test quick lint services chaos bench compiled kubernetes lowest

demo: $(VENV)/installed
	$(BIN)/fairlog demo

test: lint
	$(BIN)/python -m tests.prepare
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/pytest -n 3 --dist worksteal
	$(MAKE) compiled

quick: $(VENV)/installed-dev
	$(BIN)/pytest -q -n 2 -m 'not hypothesis' $(addprefix tests/,domain explain files manifests placement) \
		$(addprefix --ignore=tests/,$(addsuffix .py,$(SLOW)))

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --python-version 3.13  # the image's, where an error would stop the compiler
	$(BIN)/lint-imports

services: $(VENV)/installed-dev
	$(BIN)/python -m tests.servers

chaos: $(VENV)/installed-dev
	$(BIN)/python -m tests.chaos

bench: $(COMPILED)/built
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/python -m benchmarks --traces $(TRACES) --compiled $(COMPILED)

# The long tests on Kubernetes, which build Kueue and JobSet with Go; then the benchmark beside Kueue.
kubernetes: $(VENV)/installed-dev
	TEST_KUBERNETES_LONG=1 $(BIN)/pytest tests/kubernetes
	$(BIN)/python -m benchmarks.kubernetes

# The lowest version of each dependency that pyproject.toml allows.
lowest: | $(BIN)/pip
	$(PYTHON) -m venv .cache/lowest
	sed -nE 's/^ +"([A-Za-z-]+)(\[.*\])?>=([0-9.]+).*/\1==\3/p' pyproject.toml > .cache/lowest/floors.txt
	.cache/lowest/bin/pip install --quiet --constraint .cache/lowest/floors.txt --editable '.[dev]'
	.cache/lowest/bin/pytest -n 3 $(addprefix tests/,api cli client executor files formats projections service)

# The tests again, on the build that the image has. Left out are those that hardly reach the scheduler.
compiled: $(COMPILED)/built
	PYTHONPATH=$(COMPILED) $(BIN)/pytest -n 3 --dist worksteal -m 'not patches_the_engine' \
		$(addprefix --ignore=tests/,cli client executor files kubernetes manifests page)

# Without `build`, where setuptools would find the modules of an earlier build.
$(COMPILED)/built: setup.py $(shell find $(SOURCE) -type f ! -name '*.pyc') | $(VENV)/installed-dev
	rm -rf build $(COMPILED)
	FAIRLOG_COMPILE=1 $(BIN)/pip install --quiet --no-deps --target $(COMPILED) .
	@touch $@

# Not bin/python, which a venv that failed for lack of ensurepip leaves behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fairlog needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/installed
