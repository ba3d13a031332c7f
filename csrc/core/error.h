// The errors that callers catch by type.
//
// Only an exception's text is sure to cross the stable ABI, so the text starts with a tag that
// names the kind. fastsparse/_runtime/errors.py turns each tag into a Python exception.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace fastsparse {

enum class ErrorKind : uint8_t {
  kIndex,   // an index out of range
  kValue,   // any other bad argument
  kMemory,  // a result or a temporary that does not fit
};

[[noreturn]] inline void raise(ErrorKind kind, const std::string& operator_name,
                               const std::string& reason) {
  const std::string message = "fastsparse::" + operator_name + ": " + reason;
  if (kind == ErrorKind::kIndex) throw std::out_of_range("[index] " + message);
  if (kind == ErrorKind::kValue) throw std::invalid_argument("[value] " + message);
  throw std::runtime_error("[memory] " + message);
}

}  // namespace fastsparse
