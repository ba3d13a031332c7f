file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/cpu/simd/")
add_library(fastsparse_cpu_kernels STATIC ${sources})
target_link_libraries(fastsparse_cpu_kernels PUBLIC fastsparse_core)

function(add_instruction_set name)
  set(target fastsparse_simd_${name})
  file(GLOB sources CONFIGURE_DEPENDS simd/*.cpp)
  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE fastsparse_core)
  target_compile_definitions(${target} PRIVATE FS_ISA=${name})
  target_compile_options(${target} PRIVATE -ffp-contract=fast -Wno-psabi ${ARGN})
  if(NOT FASTSPARSE_SANITIZE)
    # These loops are vectorised and unrolled by hand, so -O3 would only add compile time.
    target_compile_options(${target} PRIVATE -O2 -ftree-vectorize)
  endif()
  target_sources(fastsparse_cpu_kernels PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# An instruction must give the same bits in every loop, so only the source may fuse a product.
file(GLOB program_steps CONFIGURE_DEPENDS simd/program_*.cpp)
set_source_files_properties(${program_steps} PROPERTIES
  COMPILE_OPTIONS "-ffp-contract=off;-fno-math-errno")

# The baseline is SSE2 on x86-64 and NEON on AArch64.
add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  add_instruction_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()
