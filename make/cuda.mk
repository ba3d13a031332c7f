# docs/contributing.md describes the targets.
.PHONY: test-cuda-library test-cuda-sim gpu-build test-gpu sanitize-gpu bench-gpu

ifeq ($(shell uname -s),Linux)
test: test-cuda-library test-cuda-sim
endif

test-cuda-library: build test-env
	$(PYTHON) -m pytest tests/gpu/test_cuda_library.py

# Python is not built with AddressSanitizer, so the runtime has to be loaded ahead of it.
SIMULATED = FASTSPARSE_OPERATOR_LIBRARY=$(abspath $(BUILD_DIR))/tests/sim/libfastsparse_sim.so \
	LD_PRELOAD="$(foreach name,libasan.so libstdc++.so,$(shell $(CXX) -print-file-name=$(name)))" \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:allocator_may_return_null=1

# -k picks the tests that take a device.
test-cuda-sim: build test-env
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_TESTS=ON
	cmake --build $(BUILD_DIR) -j $(JOBS) --target fastsparse_sim_tests fastsparse_sim
	$(BUILD_DIR)/tests/sim/fastsparse_sim_tests --gtest_brief=1
	$(SIMULATED) $(call pytest,$(PYTHON),--capture=sys tests/gpu tests/python -k "cpu or simulated")

# The GPU targets install nothing. They use the virtual environment if there is one, which is first
# on the PATH, and otherwise the python3 that is there.
gpu-build:
	@python3 -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch sees no GPU.')"
	env -u TORCH_CUDA_ARCH_LIST -u CMAKE_GENERATOR FASTSPARSE_CUDA=ON \
		$(MAKE) VENV= BUILD_DIR=build/gpu build

RESULTS ?= results
# Of each target, with its build. An interrupted step may take 20 s more.
MINUTES ?= 9

test-gpu sanitize-gpu bench-gpu: %-gpu:
	python3 make/gpu_targets.py --results "$(RESULTS)" --minutes $(MINUTES) $* $(ARGS)
