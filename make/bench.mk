# docs/performance.md describes the targets.
.PHONY: bench bench-kernels

bench: build test-env
	$(PYTHON) benchmarks/run.py $(ARGS)

bench-kernels: env
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_BENCHMARKS=ON
	cmake --build $(BUILD_DIR) -j $(JOBS) --target fastsparse_kernel_benchmarks
	$(BUILD_DIR)/benchmarks/kernels/fastsparse_kernel_benchmarks $(ARGS)
