.PHONY: test-oldest-torch test-release

OLDEST_TORCH := 2.10.0
OLDEST_VENV ?= .venv-torch-$(OLDEST_TORCH)
OLDEST_TESTS ?= tests/python tests/install/test_import.py

# The libraries that were built against the newest torch, unchanged, on the oldest.
test-oldest-torch: build $(OLDEST_VENV)/bin/pytest
	$(OLDEST_VENV)/bin/python -m pytest $(OLDEST_TESTS) $(ARGS)

$(OLDEST_VENV)/bin/pytest: | env
	uv venv --clear --python $(PYTHON) $(OLDEST_VENV)
	uv pip install --python $(OLDEST_VENV) --group test torch==$(OLDEST_TORCH)

test-release: test-env
	PYTHONPATH= $(PYTHON) -m pytest tests/release --verbose --durations=0 $(ARGS)
