// The interface of the inner loops over a prepared pattern.
#pragma once

#include "cpu/prefetch.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// out[target, :] = the weighted sum of x[column, :] over each row or segment of a panel.
struct PanelProduct {
  const Form* form = nullptr;
  const void* weights = nullptr;
  uint32_t entry_mask = 0;  // 0 if every segment reads the same ones as its weights
  const void* x = nullptr;
  int64_t x_stride = 0;
  int64_t width = 0;
  Prefetching prefetching;
  bool stays_cached = false;  // x and the result are so small that little prefetching will do
  void* out = nullptr;
  int64_t out_stride = 0;
  bool divides = false;  // by the length of the segment
  bool streams = false;
  void* workspace = nullptr;  // kWorkspaceBytes, if the form has blocks
};

inline constexpr int64_t kWorkspaceBytes = (kBlockColumns + kMostPanelRows) * kBlockTileBytes;

using PanelProductFn = void (*)(const PanelProduct&, const Panel&);

struct PanelKernels {
  PanelProductFn product[2];  // for float32 and float64, in the order of DType
  bool sums_bundles;
};

}  // namespace fastsparse::cpu::prepared
