# docs/contributing.md describes the targets.

# The virtual environment to create and use. `make VENV= ...` uses the active environment as it is.
VENV ?= .venv
BUILD_DIR ?= build/default
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Passed on to the demo or to pytest.
ARGS ?=

ifeq ($(VENV),)
PYTHON := $(shell command -v python3)
installed =
else
PYTHON := $(abspath $(VENV))/bin/python
installed = $(VENV)/.$(1)-installed
export PATH := $(abspath $(VENV))/bin:$(PATH)
export CMAKE_GENERATOR ?= Ninja
# uv installs no bytecode, and compiling torch on every import takes seconds.
unexport PYTHONDONTWRITEBYTECODE
endif
export PYTHONPATH := $(CURDIR)/python:$(CURDIR)/python/aliases$(if $(PYTHONPATH),:$(PYTHONPATH))

# Makes make look programs up in the PATH above.
SHELL := /usr/bin/env bash
CMAKE := cmake -S . --log-level=WARNING --no-warn-unused-cli -DPython_EXECUTABLE=$(PYTHON) \
	-DFASTSPARSE_CUDA=$(or $(FASTSPARSE_CUDA),AUTO)

# A process for each core takes whole files. Their threads outnumber the cores, so none may spin.
pytest = OMP_WAIT_POLICY=PASSIVE $(1) -m pytest $(2) $(or $(ARGS),-n $(JOBS) --dist loadfile)

.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: env test-env build demo check test test-cpp test-python test-sanitize clean

env: $(call installed,build)
test-env: env $(call installed,test)

build: env
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_TESTS=OFF
	cmake --build $(BUILD_DIR) -j $(JOBS)
	cmake --install $(BUILD_DIR) --prefix python > /dev/null

demo: build
	$(PYTHON) -m fastsparse demo $(ARGS)

check: lint-python lint-format lint-changed test-cpp test-env
	$(call pytest,$(PYTHON),--quiet --quick tests/python tests/install)

test: test-cpp test-python

test-cpp: build
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_TESTS=ON
	cmake --build $(BUILD_DIR) -j $(JOBS)
	ctest --test-dir $(BUILD_DIR) -j $(JOBS) --progress --output-on-failure --no-tests=error

test-python: build test-env
	$(call pytest,$(PYTHON))

test-sanitize: env
	$(CMAKE) -B build/sanitize -DFASTSPARSE_SANITIZE=ON -DFASTSPARSE_TESTS=ON -DFASTSPARSE_OPERATORS=OFF
	cmake --build build/sanitize -j $(JOBS)
	ctest --test-dir build/sanitize -j $(JOBS) --progress --output-on-failure --no-tests=error

clean:
	rm -rf build dist python/fastsparse/_native/*.so

ifneq ($(VENV),)
$(VENV)/bin/uv:
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet uv

# Installs one dependency group of pyproject.toml.
$(VENV)/.%-installed: pyproject.toml | $(VENV)/bin/uv
	uv pip install --python $(PYTHON) --group $*
	@touch $@
endif

include $(wildcard make/*.mk)
