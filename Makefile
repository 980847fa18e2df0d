PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/engine sweep ablations/single_teacher.yaml --profile demo --local
	$(BIN)/engine sweep ablations/table3.yaml --profile demo --local

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m 'not slow'

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
