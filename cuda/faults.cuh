// Checked reads on the device: those of core/checked.h, and the sink that they report to.
#pragma once

#include "core/checked.h"
#include "cuda/faults.h"

namespace fastsparse::cuda {

// The host sees this thread's earlier writes before it sees `value`. A fence would do that too, but
// then ptxas makes every atomic in the kernel return its old value: ATOMG instead of REDG.
__device__ inline void store_release(unsigned* target, unsigned value) {
#ifdef __CUDACC__
  asm volatile("st.release.sys.u32 [%0], %1;" ::"l"(target), "r"(value) : "memory");
#else  // the simulation
  *target = value;
#endif
}

__device__ inline void FaultSink::report(const Fault& fault) const {
  const unsigned number = static_cast<volatile FaultRecord*>(record)->taken + 1;
  if (atomicMax(claim, number) >= number) return;
  record->fault = fault;
  record->operator_name = operator_name;
  store_release(&record->published, number);
}

// `checked_span` in two comparisons for all but the first and last rows.
__device__ __forceinline__ Span quickly_checked_span(const Csr& csr, int64_t row,
                                                     const FaultSink& faults) {
  const Span span{csr.rowptr[row], csr.rowptr[row + 1]};
  const auto end = static_cast<uint64_t>(span.end);
  if (static_cast<uint64_t>(span.begin) <= end && end <= static_cast<uint64_t>(csr.num_entries) &&
      0 < row && row < csr.num_rows - 1) [[likely]] {
    return span;
  }
  return checked_span(csr, row, faults);
}

// Checks one row's pointers for each calling thread, numbered from 0 to at least `csr.num_rows`.
__device__ __forceinline__ void check_pointers(const Csr& csr, int64_t thread,
                                               const FaultSink& faults) {
  if (thread < csr.num_rows) {
    checked_span(csr, thread, faults);
  } else if (thread == 0) {
    check_pointer(csr, 0, csr.rowptr[0], 0, faults);
  }
}

}  // namespace fastsparse::cuda
