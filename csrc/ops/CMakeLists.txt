# Compiled once, and linked into each native library beside that library's backend.
add_library(fastsparse_ops OBJECT
  attention.cpp
  call.cpp
  dense_operand.cpp
  diagonal.cpp
  gather.cpp
  groups.cpp
  indices.cpp
  operators.cpp
  scatter.cpp
  sddmm.cpp
  softmax.cpp
  sort.cpp
  spmm.cpp
  walk.cpp)
target_link_libraries(fastsparse_ops PUBLIC fastsparse_core fastsparse_torch)

add_library(fastsparse_cpu_only_ops OBJECT
  cpu_only.cpp same_bits.cpp sampling.cpp sparse_product.cpp)
target_link_libraries(fastsparse_cpu_only_ops PUBLIC fastsparse_cpu_kernels fastsparse_torch)

fastsparse_add_native_library(fastsparse_cpu cpu_backend.cpp)
target_link_libraries(fastsparse_cpu PRIVATE fastsparse_ops fastsparse_cpu_only_ops fastsparse_cpu_kernels)
