// A form as one block of memory, so that a tensor can own it. It is never saved.
#pragma once

#include "cpu/prepared/plan.h"

namespace fastsparse::cpu::prepared {

int64_t blob_bytes(const Plan& plan);

// Writes all but the columns, and returns where those go.
uint32_t* write_blob(const Csr& csr, const Plan& plan, void* data);

}  // namespace fastsparse::cpu::prepared
