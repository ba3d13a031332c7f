# The CUDA sources as plain C++ under AddressSanitizer. Nothing here is built by default.
add_library(fastsparse_simulator STATIC fiber.cpp runtime.cpp scheduler.cpp)
target_include_directories(fastsparse_simulator PUBLIC . include ${PROJECT_SOURCE_DIR})
target_link_libraries(fastsparse_simulator PUBLIC fastsparse_core)
target_compile_options(fastsparse_simulator PUBLIC -Wno-unknown-pragmas PRIVATE -fno-sanitize=all)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  # A shadow stack would take the fibers' jumps for attacks.
  target_compile_options(fastsparse_simulator PRIVATE -fcf-protection=none)
endif()

set(sanitizers -fsanitize=address,alignment,signed-integer-overflow,shift -fno-sanitize-recover=all)
set_source_files_properties(${FASTSPARSE_CUDA_SOURCES} PROPERTIES LANGUAGE CXX)
add_library(fastsparse_sim_kernels STATIC ${FASTSPARSE_CUDA_SOURCES})
target_link_libraries(fastsparse_sim_kernels PUBLIC fastsparse_simulator)
# Checks as calls, and no stack instrumentation, make this several times quicker to compile.
target_compile_options(fastsparse_sim_kernels PRIVATE ${sanitizers} -O1 -g1 -fno-strict-aliasing
  -Wno-unused-command-line-argument
  "$<$<CXX_COMPILER_ID:GNU>:--param=asan-stack=0;--param=asan-instrumentation-with-call-threshold=0>")
target_link_options(fastsparse_sim_kernels INTERFACE ${sanitizers})

add_executable(fastsparse_sim_tests
  fault_test.cpp
  large_offset_test.cpp
  program_limits_test.cpp
  schedule_test.cpp
  search_work_test.cpp
  simulated_device.cpp
  simulator_test.cpp)
target_compile_options(fastsparse_sim_tests PRIVATE -O1)
target_link_libraries(fastsparse_sim_tests PRIVATE fastsparse_kernel_tests fastsparse_sim_kernels)
# search_work_test.cpp counts these calls.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/cuda/points/neighbors.cu
  APPEND PROPERTY COMPILE_OPTIONS -fno-builtin-fmaf)
target_link_options(fastsparse_sim_tests PRIVATE LINKER:--wrap=fmaf)

if(FASTSPARSE_OPERATORS)
  fastsparse_add_native_library(fastsparse_sim NO_INSTALL
    operator_library.cpp traffic.cpp ${PROJECT_SOURCE_DIR}/csrc/ops/backends/cuda.cpp)
  target_link_libraries(fastsparse_sim PRIVATE
    fastsparse_ops fastsparse_cpu_only_ops fastsparse_sim_kernels)
  target_link_options(fastsparse_sim PRIVATE
    LINKER:--wrap=aoti_torch_get_device_index,--wrap=aoti_torch_empty_strided)
  foreach(size 1 2 4 8 16 N)  # for traffic.cpp
    target_link_options(fastsparse_sim PRIVATE
      LINKER:--wrap=__asan_load${size},--wrap=__asan_store${size})
  endforeach()
endif()
