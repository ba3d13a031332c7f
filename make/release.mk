.PHONY: test-oldest-torch test-newest-torch test-originals test-release

TORCH_oldest := torch==2.10.0
TORCH_newest := torch
PORTABILITY_TESTS ?= tests/install/test_import.py tests/python/plan tests/python/fuse \
	tests/python/interop/test_saved_programs.py \
	$(addprefix tests/python/, \
	$(patsubst %,sparse/test_%.py,diagonal matrix_operators sparse_tensor spmm) \
	$(patsubst %,operators/test_%.py,eager operators torch_private) \
	scatter/test_along_dim.py scatter/test_segment.py compilers/test_trace.py)
# The parity tests follow PyG's release and not torch's, and are long.
PYG_TESTS := $(filter-out %_parity.py,$(wildcard tests/python/pyg/test_*.py)) \
	$(addprefix tests/python/, points/test_through_pyg.py replaces/test_pyg_lib_alias.py \
	tools/test_examples.py::test_the_layer_written_by_hand_learns \
	tools/test_run.py::test_the_example_learns_on_fused_layers)

test-newest-torch: PORTABILITY_TESTS += $(PYG_TESTS)

# The libraries that `make` built, unchanged, on another release of torch.
test-oldest-torch test-newest-torch: test-%-torch: build .venv-torch-%/.installed
	$(call pytest,.venv-torch-$*/bin/python,$(PORTABILITY_TESTS))

.venv-torch-%/.installed: pyproject.toml | env
	uv venv --clear --python $(PYTHON) $(@D)
	uv pip install --python $(@D) --group test $(TORCH_$*)
	@touch $@

test-originals: build test-env
	$(PYTHON) -m pytest tests/originals $(ARGS)

test-release: test-env
	PYTHONPATH= $(PYTHON) -m pytest tests/release --verbose --durations=0 $(ARGS)
