// The interface of the inner loops over a prepared pattern.
#pragma once

#include "cpu/prefetch.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// How far away x and the result lie, which decides what is prefetched. No result depends on it.
enum class Reach : uint8_t { kCore, kSharedCache, kMemory };

// out[target, :] = the weighted sum of x[column, :] over each segment of one panel.
struct PanelProduct {
  const Form* form = nullptr;
  Panel panel{};
  const void* weights = nullptr;
  uint32_t entry_mask = 0;  // 0 if every segment reads the same ones as its weights
  const void* x = nullptr;
  int64_t x_stride = 0;
  int64_t width = 0;
  Reach reach = Reach::kCore;
  Prefetching prefetching;  // from memory
  void* out = nullptr;
  int64_t out_stride = 0;
  bool divides = false;  // by the length of the segment
  bool streams = false;
  void* workspace = nullptr;  // kWorkspaceBytes, if the form has blocks
};

inline constexpr int64_t kWorkspaceBytes = (kBlockColumns + kMostPanelSegments) * kBlockTileBytes;

using PanelProductFn = void (*)(const PanelProduct&);

}  // namespace fastsparse::cpu::prepared
