include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest GIT_TAG v1.15.2 FIND_PACKAGE_ARGS CONFIG)
FetchContent_MakeAvailable(GTest)
find_package(Threads REQUIRED)

# The tests that hold on any device; see test_device.h.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fastsparse_kernel_tests OBJECT ${sources})
target_include_directories(fastsparse_kernel_tests PUBLIC .)
target_link_libraries(fastsparse_kernel_tests PUBLIC fastsparse_core GTest::gmock GTest::gtest_main)
# Parsing it is half the work of compiling a test.
target_precompile_headers(fastsparse_kernel_tests PUBLIC <gmock/gmock.h>)

file(GLOB sources CONFIGURE_DEPENDS cpu/*.cpp)
add_executable(fastsparse_cpu_tests ${sources})
target_link_libraries(fastsparse_cpu_tests PRIVATE
  fastsparse_kernel_tests fastsparse_cpu_kernels Threads::Threads)
add_test(NAME cpu_kernels COMMAND fastsparse_cpu_tests)

# The tests take longer to compile than to run.
if(NOT FASTSPARSE_SANITIZE)
  target_compile_options(fastsparse_kernel_tests PRIVATE -O1)
  target_compile_options(fastsparse_cpu_tests PRIVATE -O1)
endif()

# A function that an AVX object shares with the others could be the copy that the linker keeps.
if(TARGET fastsparse_simd_avx2 AND NOT FASTSPARSE_SANITIZE)
  foreach(set avx2 avx512)
    add_test(NAME ${set}_shares_no_code
      COMMAND ${CMAKE_NM} --defined-only --extern-only $<TARGET_OBJECTS:fastsparse_simd_${set}>
      COMMAND_EXPAND_LISTS)
    set_tests_properties(${set}_shares_no_code PROPERTIES
      PASS_REGULAR_EXPRESSION "${set}8kKernels"
      FAIL_REGULAR_EXPRESSION " [TW] _Z(N?K?St|NK?10fastsparse([^3]|3cpu[^46]))")
  endforeach()
endif()
