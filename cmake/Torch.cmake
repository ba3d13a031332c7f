# Defines fastsparse_torch: libtorch's stable ABI, from the torch that Python would import.
set(FASTSPARSE_OLDEST_TORCH 2.10)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

file(STRINGS ${TORCH_ROOT}/version.py FASTSPARSE_TORCH_VERSION REGEX "^__version__ = ")
string(REGEX MATCH "[0-9][^'\"]*" FASTSPARSE_TORCH_VERSION "${FASTSPARSE_TORCH_VERSION}")
string(REGEX MATCH "^[0-9]+\\.[0-9]+" torch_release "${FASTSPARSE_TORCH_VERSION}")
if(torch_release VERSION_LESS FASTSPARSE_OLDEST_TORCH)
  message(FATAL_ERROR
    "fastsparse needs PyTorch ${FASTSPARSE_OLDEST_TORCH} or newer, but this is PyTorch "
    "${FASTSPARSE_TORCH_VERSION}.\nFix: pip install --upgrade \"torch>=${FASTSPARSE_OLDEST_TORCH}\"")
endif()

# conda-forge keeps the headers at the top of the environment.
find_path(TORCH_INCLUDE_DIR torch/csrc/stable/library.h
  HINTS ${TORCH_ROOT}/include ${TORCH_ROOT}/../../../../include NO_CACHE REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu HINTS ${TORCH_ROOT}/lib NO_CACHE REQUIRED)

string(REPLACE "." ";" oldest ${FASTSPARSE_OLDEST_TORCH})
list(POP_FRONT oldest major minor)
math(EXPR target_version "(${major} << 56) | (${minor} << 48)" OUTPUT_FORMAT HEXADECIMAL)

add_library(fastsparse_torch INTERFACE)
target_include_directories(fastsparse_torch SYSTEM INTERFACE ${TORCH_INCLUDE_DIR})
target_compile_definitions(fastsparse_torch INTERFACE TORCH_TARGET_VERSION=${target_version})
target_link_libraries(fastsparse_torch INTERFACE ${TORCH_CPU_LIBRARY})

# torch's checks put __FILE__ in their messages, and a binary should hold no path of this machine.
# The last match wins, and torch may lie inside the project.
foreach(prefix ${PROJECT_SOURCE_DIR} ${TORCH_INCLUDE_DIR})
  target_compile_options(fastsparse_torch INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${prefix}=>)
endforeach()
