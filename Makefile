PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo reference test test-all test-gpu torch-models torch-serving torch-architectures lint mutants bench bench-gpu torch-opinfo torch-suites torch-ranks

demo: .venv/.installed
	$(BIN)/aclnn demo

test: .venv/.installed-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-all:
	ACLNN_TEST_ALL=1 $(MAKE) test

test-gpu: .venv/.installed-test .venv/.installed-cuda
	ACLNN_TEST_ALL=1 ACLNN_TEST_GPU=1 OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 16 --dist worksteal tests/gpu $(ARGS)

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/python tools/check_imports.py

reference: .venv/.installed-test
	$(BIN)/python -m tools.reference

mutants: .venv/.installed-test .venv/.installed-mutants
	ACLNN_TEST_ALL=1 $(BIN)/python -m tools.mutants $(ARGS)

torch-models: .venv/.installed-torch .venv/.installed-bench
	$(BIN)/aclnn exec --soc 910b -- $(BIN)/python tools/torch_models.py $(ARGS)

torch-serving: .venv/.installed-torch .venv/.installed-bench
	$(BIN)/aclnn exec --soc 910b -- $(BIN)/python -m tools.torch_serving $(ARGS)

torch-architectures: .venv/.installed-torch .venv/.installed-bench
	TORCH_NPU_USE_COMPATIBLE_IMPL=1 TASK_QUEUE_ENABLE=0 $(BIN)/aclnn exec --soc 910b -- $(BIN)/python tools/torch_architectures.py $(ARGS)

RANKS = $(BIN)/aclnn exec --soc 910b -- $(BIN)/torchrun --nproc-per-node
torch-ranks: .venv/.installed-torch .venv/.installed-bench
	$(RANKS) 2 tools/torch_ranks.py ddp fsdp fsdp2 generate $(ARGS)
	$(RANKS) 4 tools/torch_ranks.py ddp fsdp fsdp2 $(ARGS)

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: .venv/.installed-bench .venv/.installed-cuda
	$(BIN)/python -m benchmarks.gpu $(ARGS)

torch-opinfo: .venv/.installed-torch
	$(BIN)/python -m pip install --disable-pip-version-check -q expecttest
	$(BIN)/aclnn exec --soc 910b -- $(BIN)/python tools/torch_opinfo.py $(ARGS)

torch-suites: .venv/.installed-torch
	$(BIN)/python -m pip install --disable-pip-version-check -q expecttest hypothesis scipy
	$(BIN)/aclnn exec --soc 910b -- $(BIN)/python -m tools.torch_suites $(ARGS)

# pip is the last thing that venv writes, so an interrupted set-up starts again.
$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e '.[$*]'
	touch .venv/.installed $@
