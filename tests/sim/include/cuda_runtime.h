// Stands in for CUDA's header, so that the shipped kernels and launchers compile as plain C++. It
// has what they use, under CUDA's names.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,google-explicit-constructor)
#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numbers>
#include <tuple>
#include <type_traits>
#include <utility>

#include "simulator.h"

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one at a time

struct dim3 {
  unsigned x, y, z;
  dim3(int64_t x = 1, int64_t y = 1, int64_t z = 1) : x(x), y(y), z(z) {}
};

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

// Device code.

// Exactly as many bytes as the launch asked for, which are junk when a block starts.
void* dynamic_shared_memory();

inline unsigned __shfl_sync(unsigned mask, unsigned value, int source, int width = 32) {
  const int first = static_cast<int>(threadIdx.x % 32) & -width;
  return sim::meet({sim::Meeting::kShuffle, mask, value, first + (source & (width - 1)), width});
}

inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, int distance) {
  const int source = static_cast<int>(threadIdx.x % 32) ^ distance;
  return sim::meet({sim::Meeting::kButterfly, mask, value, source});
}

inline unsigned __ballot_sync(unsigned mask, bool condition) {
  return sim::meet({sim::Meeting::kBallot, mask, condition ? 1U : 0U});
}

inline int __any_sync(unsigned mask, bool condition) {
  return sim::meet({sim::Meeting::kAny, mask, condition ? 1U : 0U}) != 0 ? 1 : 0;
}

inline void __syncwarp(unsigned mask = 0xffffffffU) {
  sim::meet({sim::Meeting::kWarpBarrier, mask});
}

inline void __syncthreads() {
  sim::meet({sim::Meeting::kBlockBarrier});
}

inline int __popc(unsigned bits) {
  return std::popcount(bits);
}

inline int __clz(int bits) {
  return std::countl_zero(static_cast<unsigned>(bits));
}

inline int __ffs(int bits) {
  return __builtin_ffs(bits);
}

inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
}

template <class Real>
void sincospi(Real half_turns, Real* sine, Real* cosine) {
  const long double angle = half_turns * std::numbers::pi_v<long double>;
  *sine = static_cast<Real>(std::sin(angle));
  *cosine = static_cast<Real>(std::cos(angle));
}

// The build checks the alignment of every access, as a GPU does.
template <class T>
T __ldg(const T* source) {
  return *source;
}

template <class T>
T __ldcs(const T* source) {
  return *source;
}

template <class T>
void __stcs(T* target, T value) {
  *target = value;
}

template <class T>
T atomicMax(T* target, std::type_identity_t<T> value) {
  return std::exchange(*target, *target < value ? value : *target);
}

template <class T>
T atomicAdd(T* target, std::type_identity_t<T> value) {
  return std::exchange(*target, *target + value);
}

template <class T>
T atomicOr(T* target, std::type_identity_t<T> value) {
  return std::exchange(*target, *target | value);
}

// The runtime.

enum cudaError_t {
  cudaSuccess,
  cudaErrorNotReady,
  cudaErrorIllegalAddress,
  cudaErrorStreamCaptureInvalidated,
  cudaErrorUnknown
};
enum cudaDeviceAttr { cudaDevAttrL2CacheSize };
enum cudaMemcpyKind { cudaMemcpyDeviceToHost };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed };
enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive,
  cudaStreamCaptureStatusInvalidated
};
inline constexpr unsigned cudaHostAllocPortable = 1;
inline constexpr unsigned cudaHostAllocMapped = 2;

using cudaStream_t = sim::Stream*;

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaDeviceSynchronize();
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags);
cudaError_t cudaMemsetAsync(void* data, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

namespace sim {

// Runs or captures `work`, after checking the stream and every pointer among `words`.
cudaError_t submit(cudaStream_t stream, const std::vector<const void*>& words, Work work,
                   int launches = 1);
cudaError_t submit_kernel(const cudaLaunchConfig_t& config, const std::vector<const void*>& words,
                          Work thread);
cudaError_t copy_of_symbol(void** address, const void* symbol, size_t bytes);

// Kernel arguments are opaque, so every aligned word of one is taken for a possible pointer.
template <class T>
void collect_words(T argument, std::vector<const void*>& words) {
  static_assert(std::is_trivially_copyable_v<T>);
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&argument);
#endif
  const auto* bytes = reinterpret_cast<const char*>(&argument);
  for (size_t end = sizeof(void*); end <= sizeof(std::tuple<T>); end += sizeof(void*)) {
    std::memcpy(static_cast<void*>(&words.emplace_back()), bytes + end - sizeof(void*),
                sizeof(void*));
  }
}

}  // namespace sim

template <class T>
cudaError_t cudaGetSymbolAddress(void** address, const T& symbol) {
  return sim::copy_of_symbol(address, &symbol, sizeof(T));
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  std::vector<const void*> words;
  (sim::collect_words<Parameters>(arguments, words), ...);
  return sim::submit_kernel(*config, words, [=] { kernel(arguments...); });
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,google-explicit-constructor)
