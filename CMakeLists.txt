cmake_minimum_required(VERSION 3.25)

file(STRINGS python/fastsparse/_runtime/version.py FASTSPARSE_VERSION REGEX "^VERSION = ")
string(REGEX MATCH "[0-9.]+" FASTSPARSE_VERSION "${FASTSPARSE_VERSION}")
project(fastsparse VERSION ${FASTSPARSE_VERSION} LANGUAGES CXX)

option(FASTSPARSE_OPERATORS "Build the libraries that PyTorch loads" ON)
option(FASTSPARSE_TESTS "Build the C++ tests" OFF)
option(FASTSPARSE_BENCHMARKS "Build the benchmarks of the raw kernels" OFF)
option(FASTSPARSE_SANITIZE "Build everything with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(FASTSPARSE_SANITIZE)
  include(cmake/Sanitize.cmake)
endif()

add_library(fastsparse_core INTERFACE)
target_include_directories(fastsparse_core INTERFACE csrc)
target_compile_options(fastsparse_core INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

add_subdirectory(csrc/cpu)
if(FASTSPARSE_SANITIZE)
  # Only here, so that the other builds still notice a missing #include.
  target_precompile_headers(fastsparse_cpu_kernels PRIVATE <algorithm> <array> <atomic> <cmath>
    <functional> <memory> <numeric> <optional> <span> <string> <variant> <vector>)
endif()

if(FASTSPARSE_OPERATORS)
  include(cmake/Torch.cmake)
  include(cmake/Stamp.cmake)
  add_subdirectory(csrc/ops)
  include(cmake/Cuda.cmake)
endif()
add_subdirectory(cuda)

if(FASTSPARSE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/sim EXCLUDE_FROM_ALL)
endif()
if(FASTSPARSE_BENCHMARKS)
  add_subdirectory(benchmarks/kernels EXCLUDE_FROM_ALL)
endif()

# Last, because the stamp records what the lines above decided.
if(FASTSPARSE_OPERATORS)
  add_subdirectory(csrc/stamp)
  include(cmake/Package.cmake)
endif()
