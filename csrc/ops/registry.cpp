#include "ops/registry.h"

#include <string>

#include "stamp/export.h"

namespace fastsparse::ops {
namespace {

constexpr const char* kNamespace = "fastsparse";

std::string& operator_names() {
  static std::string names;
  return names;
}

}  // namespace

Operators::Operators(std::initializer_list<Definition> definitions)
    : schemas_(Library::Kind::FRAGMENT, kNamespace, nullptr, __FILE__, __LINE__),
      kernels_(Library::Kind::IMPL, kNamespace, library_role().dispatch_key, __FILE__, __LINE__) {
  for (const auto& [name, signature, kernel] : definitions) {
    if (library_role().defines_schemas) schemas_.def((name + signature).c_str());
    kernels_.impl(name, kernel);
    operator_names().append(name).append(" ");
  }
}

}  // namespace fastsparse::ops

// The operators that this library has kernels for, separated by spaces.
FASTSPARSE_EXPORT const char* fastsparse_operator_names() {
  return fastsparse::ops::operator_names().c_str();
}
