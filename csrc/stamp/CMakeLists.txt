# Tells apart two builds of one version.
file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/csrc/* ${PROJECT_SOURCE_DIR}/cuda/*)
list(FILTER sources INCLUDE REGEX "\\.(h|cpp|cuh|cu)$")
foreach(source IN LISTS sources)
  file(SHA256 ${source} digest)
  string(SHA256 source_digest "${source_digest}${digest}")
endforeach()
string(SUBSTRING ${source_digest} 0 12 source_digest)

set(cuda_version null)
if(FASTSPARSE_CUDA_VERSION)
  set(cuda_version "\"${FASTSPARSE_CUDA_VERSION}\"")
endif()
list(TRANSFORM FASTSPARSE_CUDA_ARCHITECTURES REPLACE ".+" "\"\\0\"" OUTPUT_VARIABLE architectures)
list(JOIN architectures ", " architectures)

configure_file(stamp.cpp.in stamp.cpp @ONLY)
add_library(fastsparse_stamp OBJECT ${CMAKE_CURRENT_BINARY_DIR}/stamp.cpp)
target_link_libraries(fastsparse_stamp PUBLIC fastsparse_core)

add_library(fastsparse_device_check OBJECT device_check.cpp)
target_link_libraries(fastsparse_device_check PUBLIC fastsparse_core)

execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_build_info NO_EXTRAS module.cpp)
target_link_libraries(_build_info PRIVATE fastsparse_stamp)
fastsparse_restrict_exports(_build_info PyInit_)
install(TARGETS _build_info LIBRARY DESTINATION ${FASTSPARSE_NATIVE_DIR})
