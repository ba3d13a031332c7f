#pragma once

#include "cpu/context.h"
#include "ops/stable_abi.h"

namespace fastsparse::ops {

// torch's own pool, so that torch.set_num_threads applies and no second pool competes with it.
inline cpu::Threads torch_threads() {
  return {static_cast<int>(torch::stable::get_num_threads()),
          [](int num_workers, const cpu::Threads::Work& work) {
            torch::stable::parallel_for(0, num_workers, 1, [&](int64_t begin, int64_t end) {
              for (int64_t worker = begin; worker < end; ++worker) work(static_cast<int>(worker));
            });
          }};
}

}  // namespace fastsparse::ops
