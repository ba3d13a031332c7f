# Compiled once, and linked into each native library beside that library's backend.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fastsparse_ops OBJECT ${sources})
target_link_libraries(fastsparse_ops PUBLIC fastsparse_core fastsparse_torch)

# These have no kernel on other devices, and so call theirs without a backend.
file(GLOB sources CONFIGURE_DEPENDS cpu_only/*.cpp)
add_library(fastsparse_cpu_only_ops OBJECT ${sources})
target_link_libraries(fastsparse_cpu_only_ops PUBLIC fastsparse_cpu_kernels fastsparse_torch)

fastsparse_add_native_library(fastsparse_cpu backends/cpu.cpp)
target_link_libraries(fastsparse_cpu PRIVATE fastsparse_ops fastsparse_cpu_only_ops fastsparse_cpu_kernels)
