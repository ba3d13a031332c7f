#include "kernel_test.h"

#include <cmath>
#include <cstddef>

namespace fastsparse::test {
namespace {

template <class T>
T rounded(double number) {
  return narrow<T>(static_cast<Accumulator<T>>(number));
}

double relative_tolerance(DType dtype) {
  constexpr std::array kByDtype{2e-5, 1e-12, 2e-3, 1.6e-2};
  return is_floating(dtype) ? kByDtype[static_cast<int>(dtype)] : 0;
}

}  // namespace

Numbers Array::numbers() const {
  Numbers result(size);
  visit_dtype(dtype, [&]<class T>() {
    for (int64_t i = 0; i < size; ++i)
      result[i] = static_cast<double>(widen(static_cast<T*>(data)[i]));
  });
  return result;
}

Indices contents(const IndexOutput& output) {
  return output.visit([&](const auto* data) { return Indices(data, data + output.size); });
}

::testing::AssertionResult matches(const Array& actual, const Numbers& expected, double tolerance) {
  if (actual.size != std::ssize(expected)) return ::testing::AssertionFailure() << "sizes differ";
  const Numbers numbers = actual.numbers();
  const double allowed = tolerance * relative_tolerance(actual.dtype);
  for (int64_t i = 0; i < actual.size; ++i) {
    const double want = visit_dtype(actual.dtype, [&]<class T>() {
      return static_cast<double>(widen(rounded<T>(expected[i])));
    });
    if (numbers[i] == want || (std::isnan(numbers[i]) && std::isnan(want))) continue;
    if (std::isfinite(want) && std::abs(numbers[i] - want) <= allowed * (std::abs(want) + 1e-3))
      continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << numbers[i] << ", not " << want;
  }
  return ::testing::AssertionSuccess();
}

std::string KernelTest::fault_of(const Problem& problem) {
  try {
    run(problem);
  } catch (const std::logic_error& error) {
    const std::string message = error.what();
    return message.substr(message.find(": ") + 2);
  }
  return "no fault";
}

Array KernelTest::empty(DType dtype, int64_t size) {
  return {dtype, device->allocate(size * element_bytes(dtype)), size};
}

Array KernelTest::upload(DType dtype, const Numbers& numbers, int64_t shift) {
  const int64_t size = std::ssize(numbers);
  void* data =
      static_cast<std::byte*>(empty(dtype, size + shift).data) + shift * element_bytes(dtype);
  visit_dtype(dtype, [&]<class T>() {
    for (int64_t i = 0; i < size; ++i) static_cast<T*>(data)[i] = rounded<T>(numbers[i]);
  });
  return {dtype, data, size};
}

IndexOutput KernelTest::empty_indices(int64_t size) {
  return {device->allocate(size * (indices_are_64_bit ? 8 : 4)), size, indices_are_64_bit};
}

IndexArray KernelTest::upload(const Indices& indices, const char* name) {
  const IndexOutput array = empty_indices(std::ssize(indices));
  for (int64_t i = 0; i < array.size; ++i) array.set(i, indices[i]);
  return array.as_input(name);
}

Csr KernelTest::upload(const Pattern& pattern) {
  return {upload(pattern.rowptr, "rowptr"), upload(pattern.col, "col"), pattern.num_rows(),
          pattern.num_cols, pattern.num_entries()};
}

Indices KernelTest::random_indices(int64_t size, int64_t bound) {
  Indices indices(size);
  for (int64_t& index : indices) index = static_cast<int64_t>(random_() % bound);
  return indices;
}

Numbers KernelTest::random_numbers(int64_t size, int64_t lowest, int64_t highest) {
  Numbers numbers;
  for (const int64_t step : random_indices(size, highest - lowest + 1)) {
    numbers.push_back(static_cast<double>(lowest + step));
  }
  return numbers;
}

Pattern KernelTest::random_pattern(const Indices& row_lengths, int64_t num_cols) {
  Pattern pattern{.num_cols = num_cols};
  for (const int64_t length : row_lengths) pattern.rowptr.push_back(pattern.rowptr.back() + length);
  pattern.col = random_indices(pattern.rowptr.back(), num_cols);
  return pattern;
}

Pattern KernelTest::skewed_pattern() {
  Indices lengths{0, 0, 1, 4097, 257, 0, 8200, 1024, 1025, 3};
  for (const int64_t length : random_indices(600, 5)) lengths.push_back(length);
  lengths.insert(lengths.end(), {33, 4096, 0});
  return random_pattern(lengths, 301);
}

}  // namespace fastsparse::test
