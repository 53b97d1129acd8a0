PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
BIN := $(VENV)/bin
CORES := $(shell getconf _NPROCESSORS_ONLN)
# Tests that start processes spend much of their time waiting, so there are two test processes for each core.
JOBS ?= $(shell expr 2 \* $(CORES))
PYTEST = $(BIN)/python -m pytest --numprocesses $(JOBS)
# Without cached bytecode, each of the hundreds of processes that the tests start would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-fast test-slow lint bench soak

run: $(VENV)/.run
	exec $(BIN)/durable-admin up --demo --port $(PORT)

test: $(VENV)/.dev $(VENV)/typescript/node_modules
	$(PYTEST) --dist loadfile -m "not slow" $(ARGS)

test-fast: JOBS = $(CORES)
test-fast: LEFT_OUT ?= application functions retention services
test-fast: $(VENV)/.dev
	$(PYTEST) --dist loadfile -m "not slow and not integration" $(LEFT_OUT:%=--ignore=tests/%) $(ARGS)

test-slow: $(VENV)/.dev $(VENV)/typescript/node_modules
	$(PYTEST) --dist worksteal -m slow $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench $(VENV)/restate/node_modules
	-@$(BIN)/python -m benchmarks.step_limit
	@$(BIN)/python -m benchmarks.versus_peers $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m tests.faults.soak $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Without npm the TypeScript example's test is skipped.
$(VENV)/typescript/node_modules: examples/typescript/package.json | $(BIN)/python
	@mkdir -p $(@D) && cp $< $(@D)
	-cd $(@D) && command -v npm >/dev/null && npm install --silent --ignore-scripts --no-audit --no-fund && touch node_modules

# Without npm the benchmark leaves Restate out. Its install scripts would report the install to a third party.
$(VENV)/restate/node_modules: | $(BIN)/python
	-@command -v npm >/dev/null && npm install --silent --ignore-scripts --no-audit --no-fund --prefix $(@D) @restatedev/restate-server@1.8

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ $(VENV)/.run
