// Prepares a pattern that is multiplied many times, and multiplies by it.
#pragma once

#include <functional>
#include <optional>

#include "core/problems/reduce.h"
#include "cpu/context.h"
#include "cpu/prepared/format.h"

namespace fastsparse::cpu::prepared {

// A form counts in 32 bits.
inline constexpr int64_t kLargestSize = INT32_MAX / 2;

// Raises for a bad index. Writes the form to the memory that `allocate(bytes)` returns.
void prepare(Context& context, const Csr& csr, const std::function<void*(int64_t)>& allocate);

// Nothing, unless `prepare` wrote these bytes.
std::optional<Form> open(const void* data, int64_t bytes);

// The same result as `run(context, problem)`, for a problem over the pattern of `form`.
void multiply(Context& context, const Form& form, const GatherReduce& problem);

}  // namespace fastsparse::cpu::prepared
