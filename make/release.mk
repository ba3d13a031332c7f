.PHONY: test-oldest-torch test-release

OLDEST_TORCH := 2.10.0
OLDEST_VENV ?= .venv-torch-$(OLDEST_TORCH)
OLDEST_TESTS ?= tests/install/test_import.py \
	$(patsubst %,tests/python/test_%.py,diagonal eager operators segment sparse_tensor spmm torch_private)

# The libraries that were built against the newest torch, unchanged, on the oldest.
test-oldest-torch: build $(OLDEST_VENV)/.installed
	$(OLDEST_VENV)/bin/python -m pytest $(OLDEST_TESTS) $(ARGS)

$(OLDEST_VENV)/.installed: pyproject.toml | env
	uv venv --clear --python $(PYTHON) $(OLDEST_VENV)
	uv pip install --python $(OLDEST_VENV) --group test torch==$(OLDEST_TORCH)
	@touch $@

test-release: test-env
	PYTHONPATH= $(PYTHON) -m pytest tests/release --verbose --durations=0 $(ARGS)
