PYTHON ?= python3
MODEL ?= demo
IMAGE ?= build/lake.png
OUTPUT ?= styled.png
PROVIDER ?= cpu

BIN := .venv/bin
HEADER := third_party/onnxruntime/include/onnxruntime_c_api.h
BUILD_INPUTS := pyproject.toml setup.py third_party/onnxruntime/api.json $(wildcard csrc/*/*.[ch] csrc/*/*.py)
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test lint bench header

demo: .venv/installed build/lake.png
	$(BIN)/ortc-style "$(MODEL)" "$(IMAGE)" "$(OUTPUT)" $(PROVIDER)
	@echo "Wrote $(OUTPUT)"

test: .venv/installed-test
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python benchmarks/run.py

header: $(HEADER)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch .venv/installed .venv/installed-test $@

build/lake.png: examples/make_picture.py | .venv/installed
	mkdir -p build
	$(BIN)/python $< $@

$(HEADER):
	CONDA_OVERRIDE_CUDA=12.9 micromamba create --quiet --yes --no-deps --prefix "$(CURDIR)/build/header" \
		--channel conda-forge onnxruntime-cpp=1.26.0
	mkdir -p $(@D)
	cp build/header/include/onnxruntime/core/session/*.h $(@D)
	rm -r build/header
