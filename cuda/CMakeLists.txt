# The simulation in tests/sim compiles these same files.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cu)
set(FASTSPARSE_CUDA_SOURCES ${sources} PARENT_SCOPE)
if(NOT FASTSPARSE_CUDA_VERSION)
  return()
endif()

add_library(fastsparse_cuda_kernels STATIC ${sources})
target_include_directories(fastsparse_cuda_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(fastsparse_cuda_kernels SYSTEM INTERFACE
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(fastsparse_cuda_kernels PUBLIC fastsparse_core)
target_compile_definitions(fastsparse_cuda_kernels PRIVATE
  THRUST_CUB_WRAPPED_NAMESPACE=fastsparse_cccl)
# Warning 445 takes every template lambda without arguments for a mistake.
target_compile_options(fastsparse_cuda_kernels PRIVATE
  --threads=0 -diag-suppress=445 -Xfatbin=--compress-all)

fastsparse_add_native_library(fastsparse_cuda
  ${PROJECT_SOURCE_DIR}/csrc/ops/backends/cuda.cpp
  ${PROJECT_SOURCE_DIR}/csrc/ops/backends/cuda_library.cpp)
target_link_libraries(fastsparse_cuda PRIVATE fastsparse_ops fastsparse_cuda_kernels)

# The guard and the stream live in libtorch_cuda, which a CPU-only torch lacks. Every torch has a
# libtorch, though, and at run time that of a CUDA build brings them.
find_library(TORCH_LIBRARY torch HINTS ${TORCH_ROOT}/lib NO_CACHE REQUIRED)
target_link_libraries(fastsparse_cuda PRIVATE
  -Wl,--push-state,--no-as-needed ${TORCH_LIBRARY} -Wl,--pop-state)
