PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/unlearner forget "Leonardo da Vinci" --model HuggingFaceTB/SmolLM2-135M-Instruct --out out/demo --overwrite

test: .venv/installed-dev
	$(BIN)/pytest -q -m "not real and not slow" -n 2 --dist loadfile
	$(BIN)/pytest -q -m "real and not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q -e ".[all,dev]"
	touch $@
