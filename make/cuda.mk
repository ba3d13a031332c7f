# docs/cuda.md describes the targets.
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

# Runs a command for at most $(1) minutes, and writes its output to results/$(2).log as it comes.
LOGGED = mkdir -p results && set -o pipefail && PYTHONUNBUFFERED=1 timeout $(1)m $(3) 2>&1 | tee results/$(2).log

test-gpu: gpu-build
	$(call LOGGED,8,test-gpu,python3 -m pytest --verbose tests/gpu tests/python -k "cuda or gpu" $(ARGS))

# Without torch's cache every tensor is an allocation of its own, whose ends the tool knows.
SANITIZER := env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode=1 \
	--report-api-errors=no --kernel-name kns=fastsparse
SANITIZED = ($(call LOGGED,$(1),$(2),$(SANITIZER) --tool $(2) python3 -m pytest --verbose \
	tests/gpu/test_gpu_kernels.py -k "cuda:0 and $(3)")) || failed=1

# racecheck sees only shared memory, so it gets the least time.
sanitize-gpu: gpu-build
	failed=0; $(call SANITIZED,5,memcheck,not float64); $(call SANITIZED,2,synccheck,not float64); \
	$(call SANITIZED,1,racecheck,repeats); exit $$failed

bench-gpu: gpu-build
	python3 -m benchmarks operators $(ARGS) --device cuda --minutes 6 --output results/gpu
