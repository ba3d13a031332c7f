cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml FASTSPARSE_VERSION REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9.]+" FASTSPARSE_VERSION "${FASTSPARSE_VERSION}")
project(fastsparse VERSION ${FASTSPARSE_VERSION} LANGUAGES CXX)

option(FASTSPARSE_OPERATORS "Build the libraries that PyTorch loads" ON)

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

add_library(fastsparse_core INTERFACE)
target_include_directories(fastsparse_core INTERFACE csrc)
target_compile_options(fastsparse_core INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")

if(FASTSPARSE_OPERATORS)
  include(cmake/Torch.cmake)
  add_subdirectory(csrc/ops)
endif()
