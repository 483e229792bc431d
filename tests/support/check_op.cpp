#include "support/check_op.hpp"

#include <algorithm>

namespace test {
namespace {

// The same values, lying differently in memory.
Tensor laid_out(const Tensor& x, const std::string& layout) {
  if (x.rank() == 0 || layout == "contiguous") return x;
  if (layout == "transposed") return x.transpose(0, -1).clone().transpose(0, -1);
  if (layout == "flipped") return x.flip(-1).clone().flip(-1);
  if (layout == "stepped") return stack({x, zeros_like(x)}, -1).select(-1, 0);
  return pad(x.flatten(), 0, 1, 0).slice(0, 1).reshape(x.shape());  // not aligned
}

// Of the largest element: errors in a sum go with the size of its terms.
Verdict close_overall(Values got, Values expected, DType type) {
  const double tolerance = type == DType::float64   ? 1e-12
                           : type == DType::float32 ? 1e-5
                           : type == DType::float16 ? 4e-3
                                                    : 3e-2;
  double largest = 1;
  for (const double value : expected)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  for (Values* values : {&got, &expected}) {
    for (double& value : *values) value /= largest;
  }
  return close(got, expected, tolerance);
}

struct Outcome {
  Tensor output;
  std::vector<Values> gradients;
};

Outcome run(const OpCase& row, const Hosts& hosts, DType type, const std::string& layout) {
  Tape tape;
  std::vector<Tensor> inputs;
  for (const Host& host : hosts)
    inputs.push_back(tape.watch(laid_out(make(host.values, host.shape, type), layout)));
  Outcome outcome{row.op(inputs)};
  const Tensor upstream =
      make(random_values(outcome.output.numel(), 99, -1, 1), outcome.output.shape(), type);
  const Gradients gradients =
      tape.backward(outcome.output, {.upstream = laid_out(upstream, layout)});
  for (size_t i = 0; i < inputs.size(); ++i) {
    CHECK(close(inputs[i], hosts[i].values));  // an input is never overwritten
    CHECK(gradients[inputs[i]].shape() == hosts[i].shape);
    outcome.gradients.push_back(values_of(gradients[inputs[i]]));
  }
  return outcome;
}

void check_values(const OpCase& row, const Hosts& hosts) {
  const Host expected = row.reference(hosts);
  const Outcome exact = run(row, hosts, DType::float64, "contiguous");
  for (const DType type : {DType::float64, DType::float32, DType::float16, DType::bfloat16}) {
    for (const std::string layout : {"contiguous", "transposed", "stepped", "flipped", "shifted"}) {
      if (size_of(type) == 2 && layout != "contiguous" && layout != "transposed") continue;
      INFO(message(type, ", ", layout));
      const Outcome outcome = run(row, hosts, type, layout);
      CHECK(outcome.output.dtype() == type);
      CHECK(outcome.output.device() == device());
      CHECK(outcome.output.shape() == expected.shape);
      CHECK(close_overall(values_of(outcome.output), expected.values, type));
      for (size_t i = 0; i < hosts.size(); ++i) {
        INFO("the gradient of input ", i);
        CHECK(close_overall(outcome.gradients[i], exact.gradients[i], type));
      }
    }
  }
}

void check_derivatives(const OpCase& row, const Hosts& hosts) {
  Random random(1);
  std::vector<Tensor> inputs;
  for (Host host : hosts) {
    for (double& value : host.values) value += random.uniform(0.001, 0.01);  // off kinks and ties
    inputs.push_back(make(host.values, host.shape, DType::float64));
  }
  CHECK(gradcheck(row.op, inputs, {.order = 2}));
}

}  // namespace

void check_op(const OpCase& row) {
  bool differentiated = false;
  for (const std::vector<Shape>& shapes : row.shapes) {
    Hosts hosts;
    std::string names;
    int64_t elements = 0;
    for (const Shape& shape : shapes) {
      hosts.push_back({shape, random_values(shape.product(), hosts.size(), row.low, row.high)});
      names += to_string(shape);
      elements += shape.product();
    }
    INFO(names);
    check_values(row, hosts);
    if (elements > 150) continue;
    check_derivatives(row, hosts);
    differentiated = differentiated || elements > 1;
  }
  CHECK_MESSAGE(differentiated, "give the row one small set of shapes");
}

}  // namespace test
