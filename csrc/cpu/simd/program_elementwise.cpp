// The elementwise steps of a message program.
#include <utility>

#include "cpu/simd/functions.h"
#include "cpu/simd/program_rows.h"

namespace fastsparse::cpu::FS_ISA {
namespace {

template <class T, Opcode kOpcode, class Values>
FS_INLINE Values apply(Values a, Values b, Values c) {
  using F = Functions<T>;
  using enum Opcode;
  const Values one = Full<T>::all(1);
  if constexpr (kOpcode == kNeg) return -a;
  if constexpr (kOpcode == kAbs) return F::abs(a);
  if constexpr (kOpcode == kFloor) return F::floor(a);
  if constexpr (kOpcode == kSqrt) return F::sqrt(a);
  if constexpr (kOpcode == kExp) return F::exp(a);
  if constexpr (kOpcode == kExpm1) return F::expm1(a);
  if constexpr (kOpcode == kLog) return F::log(a);
  if constexpr (kOpcode == kLog1p) return F::log1p(a);
  if constexpr (kOpcode == kSin) return F::sin(a);
  if constexpr (kOpcode == kCos) return F::cos(a);
  if constexpr (kOpcode == kTanh) return F::tanh(a);
  if constexpr (kOpcode == kSigmoid) return F::sigmoid(a);
  if constexpr (kOpcode == kErf) return F::erf(a);
  if constexpr (kOpcode == kAdd) return a + b;
  if constexpr (kOpcode == kSub) return a - b;
  if constexpr (kOpcode == kMul) return a * b;
  if constexpr (kOpcode == kDiv) return a / b;
  if constexpr (kOpcode == kPow) return F::pow(a, b);
  if constexpr (kOpcode == kMinimum) return minimum(a, b);
  if constexpr (kOpcode == kMaximum) return maximum(a, b);
  if constexpr (kOpcode == kLess) return a < b ? one : Values{};
  if constexpr (kOpcode == kLessEqual) return a <= b ? one : Values{};
  if constexpr (kOpcode == kEqual) return a == b ? one : Values{};
  if constexpr (kOpcode == kWhere) return a <= 0 ? c : b;
}

template <class T, Opcode kOpcode>
void elementwise(const Step& step, const Block& block) {
  using P = Full<T>;
  constexpr int kInputs = num_inputs(kOpcode);
  // A function is a long chain, and several of them side by side fill the processor. Those that
  // call libm gain nothing.
  constexpr bool kIsFunction = Opcode::kExp <= kOpcode && kOpcode <= Opcode::kErf;
  constexpr int kUnroll = kOpcode == Opcode::kPow || (kIsFunction && sizeof(T) == 8) ? 1 : 4;
  const FrameRows<T> outs(step, block);
  const Rows<T> firsts(step.inputs[0], block);
  const Rows<T> seconds(step.inputs[lesser(1, kInputs - 1)], block);
  const Rows<T> thirds(step.inputs[kInputs - 1], block);
  const Fetcher fetch(step, block);
  const int64_t count = step.is_flat ? 1 : block.size;
  const int64_t length =
      step.is_flat ? ceil_div(block.size * step.length, P::kSize) * P::kSize : step.length;
  for (int64_t entry = 0; entry < count; ++entry) {
    fetch(entry);
    T* out = outs[entry];
    const T* a = firsts[entry];
    const T* b = seconds[entry];
    const T* c = thirds[entry];
    cover<P, kUnroll>(out, length, [&](int64_t at) FS_INLINE_LAMBDA {
      return apply<T, kOpcode>(P::load(a + at), P::load(b + at), P::load(c + at));
    });
  }
}

template <class T>
void scale(const Step& step, const Block& block) {
  using P = Full<T>;
  const FrameRows<T> outs(step, block);
  const Rows<T> values(step.inputs[0], block);
  const Rows<T> factors(step.inputs[1], block);
  const Fetcher fetch(step, block);
  const int64_t length = step.length;
  const int shift = step.shift;
  for (int64_t entry = 0, count = block.size; entry < count; ++entry) {
    fetch(entry);
    T* out = outs[entry];
    const T* a = values[entry];
    const T* b = factors[entry];
    cover<P, 4>(out, length,
                [&](int64_t at) FS_INLINE_LAMBDA { return P::load(a + at) * b[at >> shift]; });
  }
}

template <class T, Opcode kOpcode>
constexpr StepFn elementwise_if_any() {
  if constexpr (kOpcode >= Opcode::kNeg) return elementwise<T, kOpcode>;
  return nullptr;
}

template <class T, int... kOpcodes>
constexpr ElementwiseSteps steps_of(std::integer_sequence<int, kOpcodes...> /*opcodes*/) {
  return {.scale = scale<T>,
          .by_opcode = {elementwise_if_any<T, static_cast<Opcode>(kOpcodes)>()...}};
}

constexpr std::make_integer_sequence<int, kNumOpcodes> kAllOpcodes;

}  // namespace

extern constinit const ElementwiseSteps kElementwiseSteps[] = {steps_of<float>(kAllOpcodes),
                                                               steps_of<double>(kAllOpcodes)};

}  // namespace fastsparse::cpu::FS_ISA
