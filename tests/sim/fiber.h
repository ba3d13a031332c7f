#pragma once

#include <cstddef>

namespace sim {

// A stack on which a function can be suspended. Fibers are reused, and never freed.
class Fiber {
 public:
  using Entry = void (*)();

  Fiber();

  // Abandons whatever was running. `entry` must never return.
  void restart(Entry entry);

  // Runs the fiber until it calls `suspend`.
  void resume();
  void suspend();

 private:
  using JumpBuffer = void* [5];

  void* stack_;
  Entry entry_ = nullptr;  // until it has started
  JumpBuffer inside_{};
  JumpBuffer outside_{};
};

}  // namespace sim
