#pragma once

#include <span>
#include <vector>

#include "cpu/messages/program_steps.h"

namespace fastsparse::cpu {

// The lines of each entry's own row. There may be more of them than one Fetch of a step takes.
Fetch fetch_of(const Place& rows, int64_t row_bytes);

// Has the steps fetch what is wanted, for entries that lie somewhat more than `block_size` ahead.
// That is 0 where one loop reads all rows. The steps point into the result.
std::vector<Fetch> share_out_fetches(std::vector<Fetch> wanted, std::span<Step> steps,
                                     int64_t block_size);

}  // namespace fastsparse::cpu
