PYTHON ?= python3
MODEL ?= demo
IMAGE ?= build/lake.png
OUTPUT ?= styled.png
PROVIDER ?= cpu
# Toolchains and other platforms' Pythons, which are slow to fetch and the same for every clone.
ORTC_CACHE ?= $(HOME)/.cache/ortc

BIN := .venv/bin
WHEEL_TOOLS := $(ORTC_CACHE)/wheel-tools
HEADER := third_party/onnxruntime/include/onnxruntime_c_api.h
BUILD_INPUTS := pyproject.toml setup.py third_party/onnxruntime/api.json $(wildcard csrc/*/*.[ch] csrc/*/*.py)
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test lint bench wheels header

demo: .venv/installed build/lake.png
	$(BIN)/ortc-style "$(MODEL)" "$(IMAGE)" "$(OUTPUT)" $(PROVIDER)
	@echo "Wrote $(OUTPUT)"

test: .venv/installed-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python benchmarks/run.py

wheels: $(WHEEL_TOOLS)/installed
	$(WHEEL_TOOLS)/bin/python tools/build_wheels.py $(ORTC_CACHE) $(if $(PLATFORMS),--only $(PLATFORMS))

header: $(HEADER)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch .venv/installed .venv/installed-test $@

$(WHEEL_TOOLS)/installed: tools/wheel-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

build/lake.png: examples/make_picture.py | .venv/installed
	mkdir -p build
	$(BIN)/python $< $@

$(HEADER):
	CONDA_OVERRIDE_CUDA=12.9 micromamba create --quiet --yes --no-deps --prefix "$(CURDIR)/build/header" \
		--channel conda-forge onnxruntime-cpp=1.26.0
	mkdir -p $(@D)
	cp build/header/include/onnxruntime/core/session/*.h $(@D)
	rm -r build/header
