#include "scheduler.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>
#include <span>
#include <string>

#include "fiber.h"

namespace sim {
namespace {

constexpr int kWarpSize = 32;

struct Thread {
  enum class State : uint8_t { kReady, kWaiting, kFinished };

  Fiber fiber;
  State state = State::kFinished;
  Meeting meeting;
  unsigned result = 0;
};

using State = Thread::State;

std::vector<Thread> threads;
Thread* running = nullptr;
const Work* kernel = nullptr;
std::vector<char> shared_memory;
std::mt19937_64 random_numbers(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)

void run_kernels_for_ever() {
  for (;;) {
    (*kernel)();
    running->state = State::kFinished;
    running->fiber.suspend();
  }
}

std::vector<int64_t> in_order(int64_t begin, int64_t end) {
  std::vector<int64_t> numbers(end - begin);
  std::iota(numbers.begin(), numbers.end(), begin);
  if (settings().order == Order::kBackward) std::ranges::reverse(numbers);
  if (settings().order == Order::kShuffled) std::ranges::shuffle(numbers, random_numbers);
  return numbers;
}

[[noreturn]] void fail(int lane, const std::string& problem) {
  throw Misuse("lane " + std::to_string(lane) + " in block " + std::to_string(blockIdx.x) + " " +
               problem);
}

bool names(unsigned mask, int lane) {
  return 0 <= lane && lane < kWarpSize && (mask >> lane & 1) != 0;
}

// Completes the meeting that `lane` waits in, if all the lanes that it names have come.
bool try_meeting(std::span<Thread> warp, int lane) {
  const Meeting meeting = warp[lane].meeting;
  if (!names(meeting.mask, lane)) fail(lane, "is missing from its own mask");
  unsigned votes = 0;
  for (unsigned rest = meeting.mask; rest != 0; rest &= rest - 1) {
    const int other = std::countr_zero(rest);
    if (other >= std::ssize(warp) || warp[other].state == State::kFinished) {
      fail(lane, "names the absent lane " + std::to_string(other));
    }
    const Thread& guest = warp[other];
    if (guest.state != State::kWaiting || guest.meeting.kind != meeting.kind ||
        guest.meeting.mask != meeting.mask) {
      return false;
    }
    votes |= (guest.meeting.value & 1) << other;
  }
  for (unsigned rest = meeting.mask; rest != 0; rest &= rest - 1) {
    const int other = std::countr_zero(rest);
    Thread& guest = warp[other];
    guest.state = State::kReady;
    guest.result = votes;
    if (meeting.kind > Meeting::kButterfly) continue;
    const Meeting& own = guest.meeting;
    if (own.width > kWarpSize || !std::has_single_bit(static_cast<unsigned>(own.width))) {
      fail(other, "shuffles with a width of " + std::to_string(own.width));
    }
    if (!names(meeting.mask, own.source)) {
      fail(other, "reads lane " + std::to_string(own.source) + ", which its mask leaves out");
    }
    guest.result = warp[own.source].meeting.value;
  }
  return true;
}

// Runs a warp until each of its lanes has finished or waits for the block.
void run_warp(std::span<Thread> warp, const std::vector<int64_t>& lane_order) {
  for (bool has_met = true; has_met;) {
    for (const int64_t lane : lane_order) {
      if (lane >= std::ssize(warp) || warp[lane].state != State::kReady) continue;
      running = &warp[lane];
      threadIdx.x = running - threads.data();
      running->fiber.resume();
    }
    has_met = false;
    int stuck = -1;
    for (int lane = 0; lane < std::ssize(warp); ++lane) {
      if (warp[lane].state != State::kWaiting) continue;
      if (warp[lane].meeting.kind == Meeting::kBlockBarrier) continue;
      if (try_meeting(warp, lane)) {
        has_met = true;
      } else {
        stuck = lane;
      }
    }
    if (!has_met && stuck >= 0) fail(stuck, "waits for lanes that are waiting elsewhere");
  }
}

void run_block(std::span<Thread> block, const std::vector<int64_t>& warp_order,
               const std::vector<int64_t>& lane_order) {
  for (;;) {
    for (Thread& thread : block) thread.state = State::kReady;
    for (const int64_t warp : warp_order) {
      const std::span<Thread> rest = block.subspan(warp * kWarpSize);
      run_warp(rest.first(std::min<size_t>(rest.size(), kWarpSize)), lane_order);
    }
    const auto finished = std::ranges::count(block, State::kFinished, &Thread::state);
    if (finished == std::ssize(block)) return;
    if (finished > 0) throw Misuse("a barrier waits for threads that have finished");
  }
}

}  // namespace

Settings& settings() {
  static Settings current;
  return current;
}

unsigned meet(const Meeting& meeting) {
  Thread& self = *running;
  self.meeting = meeting;
  self.state = State::kWaiting;
  self.fiber.suspend();
  return self.result;
}

void run_grid(dim3 grid, unsigned block_size, size_t shared_bytes, const Work& thread) {
  while (threads.size() < block_size) threads.emplace_back().fiber.restart(run_kernels_for_ever);
  kernel = &thread;
  shared_memory = std::vector<char>(shared_bytes);
  gridDim = grid;
  blockDim = block_size;
  threadIdx = {0, 0, 0};
  const int64_t num_blocks = int64_t{grid.x} * grid.y;
  const int64_t limit = settings().last_blocks;
  const auto warp_order = in_order(0, (block_size + kWarpSize - 1) / kWarpSize);
  const auto lane_order = in_order(0, kWarpSize);
  try {
    for (const int64_t block :
         in_order(limit > 0 ? std::max<int64_t>(num_blocks - limit, 0) : 0, num_blocks)) {
      blockIdx = {block % grid.x, block / grid.x, 0};
      std::ranges::fill(shared_memory, kJunk);
      run_block(std::span(threads).first(block_size), warp_order, lane_order);
    }
  } catch (const Misuse&) {
    for (Thread& abandoned : threads) abandoned.fiber.restart(run_kernels_for_ever);
    throw;
  }
}

}  // namespace sim

void* dynamic_shared_memory() {
  return sim::shared_memory.data();
}
