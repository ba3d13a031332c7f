# docs/performance.md describes the targets.
.PHONY: bench bench-kernels

bench: build test-env $(call installed,peers)
	THP_MEM_ALLOC_ENABLE=1 $(PYTHON) -m benchmarks operators $(ARGS) --output results/huge-pages
	THP_MEM_ALLOC_ENABLE=0 $(PYTHON) -m benchmarks operators $(ARGS) --output results/default-allocator

bench-kernels: env
	$(CMAKE) -B $(BUILD_DIR) -DFASTSPARSE_BENCHMARKS=ON
	cmake --build $(BUILD_DIR) -j $(JOBS) --target fastsparse_kernel_benchmarks
	$(BUILD_DIR)/benchmarks/kernels/fastsparse_kernel_benchmarks $(ARGS)
