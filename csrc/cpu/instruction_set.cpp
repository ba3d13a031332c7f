#include "cpu/instruction_set.h"

#include <atomic>
#include <cstdlib>

#include "core/error.h"

namespace fastsparse::cpu {

namespace baseline {
extern const SimdKernels kKernels;
}
namespace avx2 {
extern const SimdKernels kKernels;
}
namespace avx512 {
extern const SimdKernels kKernels;
}

namespace {

struct InstructionSet {
  const char* name;
  const SimdKernels* kernels;
};

std::vector<InstructionSet> detect() {
#ifdef __aarch64__
  return {{"neon", &baseline::kKernels}};
#else
  std::vector<InstructionSet> sets{{"baseline", &baseline::kKernels}};
#ifdef __x86_64__
  // Every processor with AVX2 and FMA has F16C too.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    sets.push_back({"avx2", &avx2::kKernels});
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back({"avx512", &avx512::kKernels});
  }
#endif
  return sets;
#endif
}

const std::vector<InstructionSet>& supported() {
  static const std::vector<InstructionSet> sets = detect();
  return sets;
}

const InstructionSet* find(const std::string& name) {
  std::string choices;
  for (const InstructionSet& set : supported()) {
    if (name == set.name) return &set;
    choices += (choices.empty() ? "" : ", ") + std::string(set.name);
  }
  raise(ErrorKind::kValue, "cpu",
        "the instruction set '" + name +
            "' is not one that this machine runs; FASTSPARSE_CPU_ISA may be " + choices);
}

std::atomic<const InstructionSet*>& active() {
  static std::atomic<const InstructionSet*> set = [] {
    const char* forced = std::getenv("FASTSPARSE_CPU_ISA");  // NOLINT(concurrency-mt-unsafe)
    return forced != nullptr && *forced != '\0' ? find(forced) : &supported().back();
  }();
  return set;
}

}  // namespace

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : supported()) names.emplace_back(set.name);
  return names;
}

std::string active_instruction_set() {
  return active().load()->name;
}

const SimdKernels& simd_kernels() {
  return *active().load()->kernels;
}

void use_instruction_set(const std::string& name) {
  active() = find(name);
}

}  // namespace fastsparse::cpu
