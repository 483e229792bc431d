#include "support/check_op.hpp"

#include <algorithm>

namespace test {
namespace {

constexpr int64_t small = 150;  // elements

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

bool takes(const OpCase& row, DType type) {
  switch (row.takes) {
    case Takes::numbers:
      return type != DType::boolean;
    case Takes::floats:
      return is_floating(type);
    case Takes::integers:
      return is_integer(type);
    case Takes::integers_and_booleans:
      return !is_floating(type);
    case Takes::booleans:
      return type == DType::boolean;
    default:
      return true;
  }
}

DType result_type(const OpCase& row, DType type) {
  if (row.gives == Gives::boolean) return DType::boolean;
  if (row.gives == Gives::index) return DType::int64;
  if (row.gives == Gives::same || is_floating(type)) return type;
  if (row.gives == Gives::floating) return DType::float32;
  return type == DType::uint64 ? type : DType::int64;
}

Hosts as_whole_numbers(Hosts hosts, const OpCase& row, DType type) {
  for (Host& host : hosts) {
    for (double& value : host.values) {
      if (type == DType::boolean) {
        value = value > 0.5 || row.low > 0 ? 1 : 0;
      } else {
        value = std::ceil(3 * (to_string(type)[0] == 'u' ? std::abs(value) : value)) + 0.0;
      }
    }
  }
  return hosts;
}

// Each with one value along its first axis, so that it can be a broadcast view.
Hosts repeating(Hosts hosts) {
  for (Host& host : hosts) {
    if (host.shape.empty()) continue;
    host = Host::generate(host.shape, [&](Index i) { return host(i.with(0, 0)); });
  }
  return hosts;
}

struct Outcome {
  Tensor output;
  std::vector<Values> gradients;
};

Outcome run(const OpCase& row, const Hosts& hosts, DType type, const std::string& layout) {
  Tape tape;
  std::vector<Tensor> inputs;
  for (const Host& host : hosts) {
    Tensor x = laid_out(make(host.values, host.shape, type), layout);
    if (layout == "broadcast" && x.rank() > 0) x = x.slice(0, 0, 1).expand(x.shape());
    inputs.push_back(is_floating(type) ? tape.watch(x) : x);
  }
  Outcome outcome{row.op(inputs)};
  if (is_floating(type) && is_floating(outcome.output.dtype())) {
    const Tensor upstream =
        make(random_values(outcome.output.numel(), 99, -1, 1), outcome.output.shape(), type);
    const Gradients gradients =
        tape.backward(outcome.output, {.upstream = laid_out(upstream, layout)});
    for (const Tensor& input : inputs) {
      CHECK(gradients[input].shape() == input.shape());
      outcome.gradients.push_back(values_of(gradients[input]));
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    CHECK(close(inputs[i], hosts[i].values));  // an input is never overwritten
  }
  return outcome;
}

// `exact` has float64's gradients, for a floating type.
void check_outcome(const Outcome& outcome, const Host& expected, DType type, const Outcome& exact) {
  CHECK(outcome.output.dtype() == type);
  CHECK(outcome.output.device() == device());
  CHECK(outcome.output.shape() == expected.shape);
  if (is_floating(type)) {
    CHECK(close_overall(values_of(outcome.output), expected.values, type));
  } else {
    CHECK(close(signed_values_of(outcome.output), wrapped(expected.values, type)));
  }
  for (size_t i = 0; i < outcome.gradients.size(); ++i) {
    INFO("the gradient of input ", i);
    CHECK(close_overall(outcome.gradients[i], exact.gradients[i], type));
  }
}

// Large inputs are there for the kernels' tiles and threads, and try fewer types and layouts.
void check_values(const OpCase& row, const Hosts& hosts, const std::vector<std::string>& ways,
                  bool large) {
  const bool floats = takes(row, DType::float64);
  const Host real = floats ? row.reference(hosts) : Host();
  const Outcome exact = floats ? run(row, hosts, DType::float64, "contiguous") : Outcome();
  for (const DType type : all_types()) {
    const bool rare = is_integer(type) && type != DType::int16 && type != DType::int64;
    if (!takes(row, type) || (large && rare)) continue;
    const Hosts inputs = is_floating(type) ? hosts : as_whole_numbers(hosts, row, type);
    const Host expected = is_floating(type) ? real : row.reference(inputs);
    for (const std::string& layout : ways) {
      const bool main_type = type == DType::float32 || type == DType::boolean;
      if (large && !main_type && layout != "contiguous" && layout != "transposed") continue;
      INFO(message(type, ", ", layout));
      check_outcome(run(row, inputs, type, layout), expected, result_type(row, type), exact);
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

std::vector<DType> all_types() {
#define REEL_TYPE(name, Stored, Lane) DType::name,
  return {REEL_DTYPES(REEL_TYPE)};
#undef REEL_TYPE
}

Tensor laid_out(const Tensor& x, const std::string& layout) {
  if (x.rank() == 0) return x;
  if (layout == "transposed") return x.transpose(0, -1).clone().transpose(0, -1);
  if (layout == "flipped") return x.flip(-1).clone().flip(-1);
  if (layout == "stepped") return stack({x, zeros_like(x)}, -1).select(-1, 0);
  if (layout == "shifted") return pad(x.flatten(), 0, 1, 0).slice(0, 1).reshape(x.shape());
  return x;
}

Values wrapped(Values values, DType type) {
  const double range = std::exp2(8 * size_of(type));
  const double least = to_string(type)[0] == 'u' ? 0 : -range / 2;
  for (double& value : values) {
    if (type == DType::boolean) {
      value = value != 0 ? 1 : 0;
    } else if (is_integer(type) && size_of(type) < 8) {
      value -= range * std::floor((value - least) / range);
    }
  }
  return values;
}

Values signed_values_of(const Tensor& x) {
  return values_of(x.dtype() == DType::uint64 ? x.to(DType::int64) : x);
}

void check_op(const OpCase& row) {
  const bool differentiable =
      takes(row, DType::float64) && is_floating(result_type(row, DType::float64));
  bool has_small_shapes = row.may_be_large;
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
    check_values(row, hosts, layouts, elements > small);
    if (elements > small) continue;
    check_values(row, repeating(hosts), {"broadcast"}, false);
    if (differentiable) check_derivatives(row, hosts);
    has_small_shapes = has_small_shapes || elements > 1 || row.shapes.size() == 1;
  }
  CHECK_MESSAGE(has_small_shapes, "give the row one small set of shapes");
}

}  // namespace test
