#pragma once

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "core/checked.h"
#include "reference.h"
#include "test_device.h"

namespace fastsparse::test {

inline constexpr std::array kFloatingTypes{DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                           DType::kBFloat16};
inline constexpr std::array kIntegerTypes{DType::kUInt8, DType::kInt8, DType::kInt16, DType::kInt32,
                                          DType::kInt64};

struct Array {
  DType dtype = DType::kFloat32;
  void* data = nullptr;
  int64_t size = 0;

  Numbers numbers() const;
};

Indices contents(const IndexOutput& output);

// `expected` is rounded to the array's type. `tolerance` scales that type's own; 0 means exactly.
::testing::AssertionResult matches(const Array& actual, const Numbers& expected,
                                   double tolerance = 1);

// Seeded inputs on one device.
class KernelTest : public ::testing::TestWithParam<std::string> {
 protected:
  void run(const Problem& problem) { device->run(problem); }
  // The message of the fault that the problem must raise.
  std::string fault_of(const Problem& problem);

  Array empty(DType dtype, int64_t size);
  // `shift` misaligns the array by that many elements.
  Array upload(DType dtype, const Numbers& numbers, int64_t shift = 0);
  IndexOutput empty_indices(int64_t size);
  IndexArray upload(const Indices& indices, const char* name);
  Csr upload(const Pattern& pattern);

  Indices random_indices(int64_t size, int64_t bound);
  // Small whole numbers, so that sums are exact in any order and ties are common.
  Numbers random_numbers(int64_t size, int64_t lowest = -3, int64_t highest = 3);
  Pattern random_pattern(const Indices& row_lengths, int64_t num_cols);
  // Empty rows at both ends and in between, short rows, and hubs around the lengths where kernels
  // cut rows.
  Pattern skewed_pattern();

  std::unique_ptr<TestDevice> device = open_test_device(GetParam());
  bool indices_are_64_bit = true;

 private:
  std::mt19937_64 random_{20260101};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

#define FS_KERNEL_SUITE(Suite)                                                  \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(test_device_names()), \
                           [](const auto& device) { return device.param; })

}  // namespace fastsparse::test
