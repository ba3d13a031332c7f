# Defines fastsparse_torch: libtorch's stable ABI, from the torch that Python would import.
set(FASTSPARSE_OLDEST_TORCH 2.10)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_path(TORCH_INCLUDE_DIR torch/csrc/stable/library.h HINTS ${TORCH_ROOT}/include REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu HINTS ${TORCH_ROOT}/lib REQUIRED)

string(REPLACE "." ";" oldest ${FASTSPARSE_OLDEST_TORCH})
list(POP_FRONT oldest major minor)
math(EXPR target_version "(${major} << 56) | (${minor} << 48)" OUTPUT_FORMAT HEXADECIMAL)

add_library(fastsparse_torch INTERFACE)
target_include_directories(fastsparse_torch SYSTEM INTERFACE ${TORCH_INCLUDE_DIR})
target_compile_definitions(fastsparse_torch INTERFACE TORCH_TARGET_VERSION=${target_version})
target_link_libraries(fastsparse_torch INTERFACE ${TORCH_CPU_LIBRARY})
