PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest
# A file's tests stay in one process, since they share servers and stores.
PARALLEL := --numprocesses 2 --dist loadfile

.PHONY: install demo test test-slow test-lab test-launchers test-aws lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/engine sweep ablations/single_teacher.yaml --profile demo --local
	$(BIN)/engine sweep ablations/table3.yaml --profile demo --local

test: install
	$(PYTEST) $(PARALLEL) -m 'not slow'

test-slow: install
	$(PYTEST) $(PARALLEL) -m slow $(addprefix --ignore tests/,cluster/test_lab.py aws runtime slurm)

test-lab: install
	$(PYTEST) tests/cluster/test_lab.py -k '$(LAB_TESTS)'

# One at a time: their Ray wants its default ports, and a process keeps the first token that it sees.
test-launchers: install
	$(PYTEST) -m slow tests/runtime
	$(PYTEST) tests/slurm

test-aws: install
	$(PYTEST) tests/aws

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Over two hours on two cores. docs/speed.md has those that need Market-1501, a GPU or an earlier checkout.
bench: install
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.verbs
	$(BIN)/python -m benchmarks.command_overhead
	$(BIN)/python -m benchmarks.short_scripts
	$(BIN)/python -m benchmarks.loader
	$(BIN)/python -m benchmarks.long_log
	$(BIN)/python -m benchmarks.judging
	$(BIN)/python -m benchmarks.stacking
	$(BIN)/python -m benchmarks.pack_step
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.waits
	$(BIN)/python -m benchmarks.decoding
