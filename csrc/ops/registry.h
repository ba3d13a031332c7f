// How a file makes its operators known to torch. No list of files or operators exists elsewhere.
#pragma once

#include <new>
#include <string>
#include <utility>

#include "core/error.h"
#include "ops/stable_abi.h"

namespace fastsparse::ops {

// What one native library contributes. Each library defines `library_role`.
struct LibraryRole {
  const char* dispatch_key;
  bool defines_schemas;
};
LibraryRole library_role();

// The operators of one file, for as long as the library is loaded:
//
//   const Operators kOperators{define<&scale>("scale", "(Tensor x, float factor) -> Tensor")};
class Operators {
 public:
  struct Definition {
    const char* name;
    std::string signature;
    void (*kernel)(StableIValue* stack, uint64_t num_arguments, uint64_t num_outputs);
  };

  Operators(std::initializer_list<Definition> definitions);

 private:
  Library schemas_;
  Library kernels_;
};

template <auto kFunction>
Operators::Definition define(const char* name, std::string signature) {
  return {name, std::move(signature),
          [](StableIValue* stack, uint64_t num_arguments, uint64_t num_outputs) {
            try {
              TORCH_BOX(kFunction)(stack, num_arguments, num_outputs);
            } catch (const std::bad_alloc&) {
              raise(ErrorKind::kMemory, "cpu", "out of memory for a temporary array");
            }
          }};
}

}  // namespace fastsparse::ops
