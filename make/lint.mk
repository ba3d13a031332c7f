.PHONY: lint-env lint lint-python lint-format lint-tidy format

CXX_SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cuh' '*.cu')
TIDY_BUILD_DIRS += $(BUILD_DIR)

lint-env: test-env $(call installed,lint)

lint: lint-python lint-format lint-tidy

lint-python: lint-env
	ruff check
	ruff format --check
	mypy
	lint-imports --no-cache --no-logo

lint-format: lint-env
	@clang-format --dry-run --Werror $(CXX_SOURCES)

lint-tidy: lint-env
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_TESTS=ON -DFASTSPARSE_BENCHMARKS=ON
	$(PYTHON) make/tidy.py --jobs $(JOBS) $(TIDY_BUILD_DIRS) $(ARGS)

format: lint-env
	ruff check --fix-only
	ruff format
	@clang-format -i $(CXX_SOURCES)
