PYTHON ?= python3
BIN := .venv/bin
BASE := .venv/.base
INSTALLED := .venv/.installed
PIP_INSTALL := $(BIN)/pip install --constraint constraints.txt
# In their own order, the longest files are not left to the end.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-install test-compose soak lint format stubs reference

install: $(INSTALLED)

# All that a sealed job needs: no extra, and no developer's tool.
$(BASE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) --editable .
	touch $@

$(INSTALLED): $(BASE)
	$(BIN)/pip install --quiet "pip>=25.1"
	$(PIP_INSTALL) --editable ".[cluster,signals,sql,torch]" --group dev
	touch $@

demo: $(BASE)
	$(BIN)/colonnade demo

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

test-install:
	PYTHON=$(PYTHON) scripts/test-install.sh

test-compose:
	deploy/test-compose.sh

soak: install
	$(BIN)/python scripts/soak.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/stubs.py --check

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

stubs: install
	$(BIN)/python scripts/stubs.py

reference: install
	$(BIN)/python scripts/reference.py
