include(FetchContent)
set(BENCHMARK_ENABLE_TESTING OFF)
set(BENCHMARK_ENABLE_INSTALL OFF)
FetchContent_Declare(benchmark
  GIT_REPOSITORY https://github.com/google/benchmark GIT_TAG v1.9.1 FIND_PACKAGE_ARGS CONFIG)
FetchContent_MakeAvailable(benchmark)

add_executable(fastsparse_kernel_benchmarks kernels.cpp)
target_include_directories(fastsparse_kernel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR}/tests/cpp)
target_link_libraries(fastsparse_kernel_benchmarks PRIVATE
  fastsparse_cpu_kernels benchmark::benchmark_main)
