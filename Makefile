# Every target installs what it needs into .venv. Choose the interpreter with PYTHON=.
# 3.14 comes first, since the tests compare with ONNX Runtime, which has no build for 3.15.
PYTHON ?= $(shell for python in python3.14 python3 python3.15; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
# Unlike other installs, an editable one has no bytecode.
COMPILE := $(BIN)/python -m compileall -q src
EXAMPLE := examples/joined_patients
JOB := $(EXAMPLE)/job.py:study visits=$(EXAMPLE)/clinic.csv assays=$(EXAMPLE)/lab.csv

.PHONY: demo test lint benchmark

demo: .venv/installed
	$(BIN)/tercet explain $(JOB)
	$(BIN)/tercet run $(JOB) --out build/demo
	@head build/demo/accuracy.csv build/demo/auc.csv

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python benchmarks/run.py $(ARGS)

# pip is the last thing that venv writes, so an interrupted set-up starts again.
$(BIN)/pip:
	$(or $(PYTHON),$(error Tercet needs Python 3.14 or later; name it with PYTHON=)) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	$(COMPILE)
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	$(COMPILE)
	@touch .venv/installed $@
