PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench soak

run: $(VENV)/.run
	exec $(BIN)/durable-admin up --demo --port $(PORT)

test: $(VENV)/.dev $(VENV)/typescript/node_modules
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	@$(BIN)/python -m benchmarks.versus_dbos $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m tests.faults.soak $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Without npm the TypeScript example's test is skipped.
$(VENV)/typescript/node_modules: examples/typescript/package.json | $(BIN)/python
	@mkdir -p $(@D) && cp $< $(@D)
	-cd $(@D) && command -v npm >/dev/null && npm install --silent --ignore-scripts --no-audit --no-fund && touch node_modules

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.run
