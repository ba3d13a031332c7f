.PHONY: lint-env lint lint-python lint-format lint-tidy lint-changed format

CXX_SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cuh' '*.cu')
# What lint-changed compares with.
BASE ?= $(if $(shell git branch --list main),main,HEAD)

lint-env: test-env $(call installed,lint)

lint: lint-python lint-format lint-tidy

lint-python: lint-env
	ruff check
	ruff format --check
	mypy
	lint-imports --no-cache --no-logo

lint-format: lint-env
	@clang-format --dry-run --Werror $(CXX_SOURCES)

lint-changed: TIDY_SELECTION = --since $(BASE)
lint-tidy: TIDY_SELECTION = $(ARGS)
lint-tidy lint-changed: lint-env
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_TESTS=ON -DFASTSPARSE_BENCHMARKS=ON
	$(PYTHON) make/tidy.py --jobs $(JOBS) $(BUILD_DIR) $(TIDY_SELECTION)

format: lint-env
	ruff check --fix-only
	ruff format
	@clang-format -i $(CXX_SOURCES)
