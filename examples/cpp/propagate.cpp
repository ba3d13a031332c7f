// One step of message passing on a small graph, from C++ and without Python.
#include <ATen/ops/tensor.h>
#include <fastsparse/ops.h>

#include <exception>
#include <iostream>

namespace {

void print(const char* label, const at::Tensor& values) {
  std::cout << label << ": " << at::ArrayRef(values.const_data_ptr<float>(), values.numel())
            << '\n';
}

void propagate() {
  // Edges sorted by target: node 0 hears from 1 and 2, node 1 from 0, node 2 from 0 and 1.
  const at::Tensor target = at::tensor({0, 0, 1, 2, 2}, at::kLong);
  const at::Tensor source = at::tensor({1, 2, 0, 0, 1}, at::kLong);
  const at::Tensor weight = at::tensor({1.0F, 2.0F, 3.0F, 4.0F, 5.0F});
  const at::Tensor x = at::tensor({1.0F, 10.0F, 100.0F}).unsqueeze(1);

  const at::Tensor rowptr = fastsparse::ind2ptr(target, 3);
  print("weighted sum", fastsparse::spmm_sum(rowptr, source, weight, x));
  print("mean", fastsparse::spmm_mean(rowptr, source, std::nullopt, x));
  print("min", std::get<0>(fastsparse::spmm_min(rowptr, source, std::nullopt, x)));
  print("max", std::get<0>(fastsparse::spmm_max(rowptr, source, std::nullopt, x)));
  print("edge scores", fastsparse::sddmm(rowptr, source, x, x));
  print("targets", fastsparse::ptr2ind(rowptr, source.numel()).to(at::kFloat));

  // Every other operator is called by name.
  print("sum by source", fastsparse::call("scatter_sum", {weight, 0, 3, source})[0].toTensor());
}

}  // namespace

int main() {
  try {
    propagate();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
