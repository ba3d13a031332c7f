#pragma once

// Marks the functions that both devices share. Inlining is forced on the host as well: an
// out-of-line copy compiled for AVX-512 could otherwise be the one the linker keeps for everyone.
#ifdef __CUDACC__
#define FS_INLINE __host__ __device__ __forceinline__
#else
#define FS_INLINE __attribute__((always_inline)) inline
#endif

// Keeps the array that a short loop runs over in registers.
#ifdef __CUDA_ARCH__
#define FS_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define FS_UNROLL
#else
#define FS_UNROLL _Pragma("GCC unroll 16")
#endif
