# The header and the CMake package for libtorch programs. They are installed inside the Python
# package, where find_package sees them when site-packages is in CMAKE_PREFIX_PATH.
include(CMakePackageConfigHelpers)

configure_file(cmake/fastsparseConfig.cmake.in fastsparseConfig.cmake @ONLY)
write_basic_package_version_file(fastsparseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(
  FILES ${PROJECT_BINARY_DIR}/fastsparseConfig.cmake
        ${PROJECT_BINARY_DIR}/fastsparseConfigVersion.cmake
  DESTINATION fastsparse/cmake)
install(DIRECTORY csrc/api/ DESTINATION fastsparse/include)

# Never built: it gives clang-tidy and editors the example's flags.
add_library(fastsparse_example OBJECT EXCLUDE_FROM_ALL examples/cpp/propagate.cpp)
target_include_directories(fastsparse_example PRIVATE csrc/api)
target_include_directories(fastsparse_example SYSTEM PRIVATE ${TORCH_INCLUDE_DIR})
