// A few GPUs on the host. The threads of a block are fibers, each of which runs until it must meet
// others in a shuffle, vote or barrier. Misuse of CUDA comes back as the error of the call.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace sim {

inline constexpr int kNumDevices = 4;
// Fresh memory is filled with this byte: a huge number or a NaN, and an index far out of range.
inline constexpr int kJunk = 0x7f;

using Work = std::function<void()>;

enum class Order : uint8_t { kForward, kBackward, kShuffled };

struct Settings {
  Order order = Order::kForward;  // of the lanes in a block and of the blocks in a grid
  // If positive, only that many blocks at the end of each grid run. This reaches thread numbers and
  // offsets that a whole run would take hours to.
  int64_t last_blocks = 0;
};

Settings& settings();

// Makes a device current on this thread, and returns the one that was.
int exchange_device(int device);

// Exactly `bytes` of junk that belong to `device`. From kMappedBytes on they are zeros instead,
// which take no memory until they are written.
inline constexpr int64_t kMappedBytes = int64_t{1} << 26;
void* allocate(int device, int64_t bytes);
void release(void* data);

// What an earlier program has left of a stream.
enum class Trouble : uint8_t { kNone, kNeverFinishes, kIllegalAddress, kCaptureInvalidated };

struct Stream {
  int device = 0;
  bool is_capturing = false;
  Trouble trouble = Trouble::kNone;
  std::vector<Work> captured{};  // the graph, for the test to replay
};

// What the process has asked of all devices so far.
struct Costs {
  int64_t launches = 0;  // kernels, fills and copies
  int64_t allocated_bytes = 0;
  int64_t waits = 0;  // of the host
};

Costs& costs();

// One lane's part in a meeting.
struct Meeting {
  enum Kind : uint8_t { kShuffle, kButterfly, kBallot, kAny, kWarpBarrier, kBlockBarrier };

  Kind kind = kBlockBarrier;
  unsigned mask = 0;
  unsigned value = 0;
  int source = 0;  // the lane that a shuffle reads
  int width = 32;
};

// Suspends the calling thread until the others have come, and returns its result.
unsigned meet(const Meeting& meeting);

}  // namespace sim
