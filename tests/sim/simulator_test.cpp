// The simulator is of use only if it refuses what a GPU would get wrong.
#include <gmock/gmock.h>

#include <span>

#include "cuda/warp.cuh"
#include "simulated_device.h"

namespace fastsparse::test {
namespace {

using cuda::kAllLanes;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class SimulatorTest : public ::testing::Test {
 protected:
  // The launch's error, or nothing.
  std::string launch(void (*kernel)(int*), cuda::Threads threads = {32, 32}) {
    try {
      gpu.with_context([&](auto& context) { cuda::launch(context, kernel, threads, data); });
      return "";
    } catch (const std::runtime_error& error) {
      return error.what();
    }
  }

  SimulatedDevice gpu{2};
  int* data = gpu.Scratch::allocate<int>(64);
};

void do_nothing(int* /*data*/) {}

TEST_F(SimulatorTest, RefusesWrongMasks) {
  EXPECT_THAT(launch([](int*) {
                if (threadIdx.x < 16) __shfl_xor_sync(kAllLanes, 0, 1);
              }),
              HasSubstr("names the absent lane 16"));
  EXPECT_THAT(launch([](int*) { __syncwarp(); }, {8, 8}), HasSubstr("names the absent lane 8"));
  EXPECT_THAT(launch([](int*) { __ballot_sync(0xffff, true); }),
              HasSubstr("missing from its own mask"));
  EXPECT_THAT(launch([](int*) { __shfl_xor_sync(0xffffU << (threadIdx.x & 16), 0, 16); }),
              HasSubstr("which its mask leaves out"));
  EXPECT_THAT(launch([](int*) { threadIdx.x < 5 ? __syncwarp() : __syncthreads(); }),
              HasSubstr("waiting elsewhere"));
  EXPECT_EQ(launch([](int*) { __shfl_xor_sync(0xffffU << (threadIdx.x & 16), 0, 8); }), "");
}

TEST_F(SimulatorTest, RefusesInvalidShapes) {
  EXPECT_THAT(launch(do_nothing, {1, 1025}), HasSubstr("invalid shape"));
  EXPECT_THAT(launch(do_nothing, {1, 32, 1 << 16}), HasSubstr("invalid shape"));
  EXPECT_THAT(launch(do_nothing, {int64_t{1} << 48, 1}), HasSubstr("invalid shape"));
}

TEST_F(SimulatorTest, RefusesAStreamOrPointerOfAnotherDevice) {
  SimulatedDevice other(1);
  const cudaLaunchConfig_t config{1, 32, 0, &gpu.stream};
  EXPECT_NE(cudaLaunchKernelEx(&config, do_nothing, data), cudaSuccess);
  EXPECT_THAT(cudaGetErrorString(cudaErrorUnknown), HasSubstr("the stream belongs to device 2"));
  data = other.Scratch::allocate<int>(4) + 1;
  EXPECT_THAT(launch(do_nothing), HasSubstr("a pointer belongs to device 1"));
}

TEST_F(SimulatorTest, BarriersOrderSharedMemory) {
  gpu.settings.order = sim::Order::kShuffled;
  const auto reverse = [](int* out) {
    __shared__ int numbers[64];
    numbers[threadIdx.x] = static_cast<int>(threadIdx.x);
    __syncthreads();
    out[threadIdx.x] = numbers[63 - threadIdx.x];
  };
  EXPECT_EQ(launch(reverse, {64, 64}), "");
  for (int i = 0; i < 64; ++i) EXPECT_EQ(data[i], 63 - i);
}

TEST_F(SimulatorTest, OrderExposesARace) {
  const auto race = [](int* out) { *out = static_cast<int>(cuda::thread_index()); };
  launch(race, {128, 64});
  EXPECT_EQ(*data, 127);
  gpu.settings.order = sim::Order::kBackward;
  launch(race, {128, 64});
  EXPECT_EQ(*data, 0);
}

TEST_F(SimulatorTest, MoreBlocksThanOneGridAxisHolds) {
  constexpr int64_t kCount = int64_t{1} << 40;
  gpu.settings.last_blocks = 40;
  const auto mark_the_last = [](int* out) {
    const int64_t from_end = kCount - 1 - cuda::thread_index();
    if (in_range(from_end, 2)) out[from_end] = 1;
  };
  EXPECT_EQ(launch(mark_the_last, {kCount, 256}), "");
  EXPECT_THAT(std::span(data, 2), ElementsAre(1, 1));
}

}  // namespace
}  // namespace fastsparse::test
