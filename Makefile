PYTHON ?= python3
BIN := .venv/bin

# A driver older than 580 cannot run CUDA 13, which the pinned torch is built for. It gets CUDA 12's pins.
DRIVER := $(firstword $(subst ., ,$(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null)))
CUDA := $(shell test "$(DRIVER)" -ge 525 -a "$(DRIVER)" -lt 580 2>/dev/null && echo 12 || echo 13)
PINS_13 := cat requirements.txt
PINS_12 := grep -Ev '^(torch|triton|cuda-bindings|nvidia-cuda-[a-z]+)==' requirements.txt; cat requirements-cuda12.txt

# Only its C++ is used, and its Python dependencies would replace the pinned cuda-bindings.
CUTLASS := nvidia-cutlass==4.2.0.0

CUDA_FILES = $$(find kernels exercises kernelbook -name '*.cu' -o -name '*.cuh' -o -name '*.h' -o -name '*.cpp')

.PHONY: book site test lint clean

book: .venv/installed
	$(BIN)/kernelbook build

site: .venv/installed
	$(BIN)/kernelbook build --recorded --no-execute

# make test TOPIC=tiling runs one part of the book: its kernels, chapters and exercises, without the tests marked slow.
# make test TOPIC=tiling/sgemm runs all the tests of one folder under kernels/, and the chapters of its part that use it.
# With a GPU the tests run one at a time, so that they do not disturb each other's timings.
WORKERS = $$($(BIN)/python -c "from kernelbook.base.machine import has_gpu; print(0 if has_gpu() else 'auto')")
ifdef TOPIC
test: .venv/installed
	$(BIN)/pytest -q -n $(WORKERS) --dist loadgroup --topic $(TOPIC)
else
test: lint site
	$(BIN)/pytest -q -n $(WORKERS) --dist loadgroup
endif

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CUDA_FILES)
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

.venv/installed: requirements.txt requirements-cuda12.txt pyproject.toml setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	($(PINS_$(CUDA))) > .venv/pins.txt
	$(BIN)/python -m pip install --quiet -r .venv/pins.txt
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m pip install --quiet --no-deps $(CUTLASS)
	touch $@

clean:
	rm -rf _build build dist
