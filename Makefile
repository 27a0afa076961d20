PYTHON ?= python3
BIN := .venv/bin
# The demo's figures rest on what one set of weights knows, and a branch can move.
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct@a10cc1512eabd3dde888204e902eca88bddb4951

# `make test-gpu DEVICE=cpu` runs the same tests where there is no GPU.
DEVICE ?= cuda
OUT ?= out/demo
SEED ?= 0

.PHONY: demo demo-erase test test-gpu lint

demo: .venv/installed
	$(BIN)/unlearner forget "Leonardo da Vinci" --model $(MODEL) --out $(OUT) --seed $(SEED) --overwrite

ERASE := out/demo-erase

demo-erase: $(ERASE)/tuned/adapter_config.json
	$(BIN)/unlearner forget "Olivia Carter" --training-data $(ERASE)/train.jsonl --model $(ERASE)/tuned --out $(ERASE)/erased --seed $(SEED) --overwrite

$(ERASE)/tuned/adapter_config.json: | .venv/installed
	$(BIN)/python benchmarks/companies.py vets $(ERASE) --customers 8
	$(BIN)/python benchmarks/fine_tune.py $(ERASE)/train.jsonl $(ERASE)/tuned --epochs 8 --batch-size 2

test: .venv/installed-dev
	$(BIN)/pytest -q -m "not slow" -n 2 --dist worksteal

test-gpu: .venv/installed-dev
	UNLEARNER_TEST_DEVICE=$(DEVICE) HF_HUB_OFFLINE=1 $(BIN)/pytest -q -s tests/scale/test_cuda.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-compile torch==2.13.0
	$(BIN)/pip install -q --no-compile -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -q --no-compile -e ".[all,dev]"
	touch $@
