PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest
# A file's tests stay in one process, since they share servers and stores.
PARALLEL := --numprocesses 2 --dist loadfile

.PHONY: install demo test test-slow test-ray test-lab test-aws test-slurm lint reference bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/engine sweep ablations/single_teacher.yaml --profile demo --local
	$(BIN)/engine sweep ablations/table3.yaml --profile demo --local

test: install
	$(PYTEST) $(PARALLEL) -m 'not slow'

test-slow: install
	$(PYTEST) $(PARALLEL) -m slow $(addprefix --ignore tests/,cluster/test_lab.py aws runtime slurm)

# In a process of its own, since a process keeps the first Ray token that it sees.
test-ray: install
	$(PYTEST) -m slow tests/runtime

# The tests of each of these take turns on one cluster. The variables choose some, as -k does.
test-lab: install
	$(PYTEST) tests/cluster/test_lab.py -k '$(LAB_TESTS)'

test-aws: install
	$(PYTEST) tests/aws -k '$(AWS_TESTS)'

test-slurm: install
	$(PYTEST) tests/slurm -k '$(SLURM_TESTS)'

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/engine schema -o spec.schema.json
	$(BIN)/python docs/reference/make.py

# Over two hours on two cores. docs/results.md also names those that need data or a GPU.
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
