// setcontext only moves onto a new stack. Every later switch is the compiler's own jump, which
// makes no system call and is not intercepted by AddressSanitizer: a shuffle costs 64 of them.
#include "fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <new>
#include <utility>

// Its header comes with the compiler, where clang-tidy does not find it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void __asan_unpoison_memory_region(const volatile void* start, size_t bytes);

namespace sim {
namespace {

constexpr size_t kStackBytes = size_t{256} * 1024;  // room for a sanitizer's report
constexpr size_t kGuardBytes = size_t{64} * 1024;

// The jump may not stand in the function that set its target.
[[gnu::noinline]] void jump(void** target) {
  __builtin_longjmp(target, 1);
}

[[gnu::noinline]] void start(void* stack, size_t bytes, Fiber::Entry entry) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = bytes};
  context.uc_link = nullptr;
  makecontext(&context, entry, 0);
  setcontext(&context);
}

}  // namespace

Fiber::Fiber()
    : stack_(
          mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (stack_ == MAP_FAILED || mprotect(stack_, kGuardBytes, PROT_NONE) != 0) throw std::bad_alloc();
}

void Fiber::restart(Entry entry) {
  __asan_unpoison_memory_region(stack_, kStackBytes);
  entry_ = entry;
}

void Fiber::resume() {
  if (__builtin_setjmp(outside_) != 0) return;
  if (entry_ != nullptr) {
    // Staggered, or the tops of all the stacks would compete for one set of the cache.
    static size_t num_started = 0;
    start(stack_, kStackBytes - num_started++ % 64 * 832, std::exchange(entry_, nullptr));
  }
  jump(inside_);
}

void Fiber::suspend() {
  if (__builtin_setjmp(inside_) == 0) jump(outside_);
}

}  // namespace sim
