#include <reel/autograd/arithmetic.hpp>
#include <reel/autograd/arrangement.hpp>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/matmul.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/ops/linalg/fp8_linear.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/arrays/lowered.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

using detail::multiply;

// [..., width] as [rows, width]. The rows are counted, since -1 is ambiguous for width 0.
Shape as_rows(const Shape& shape) {
  return {shape.part(0, shape.size() - 1).product(), shape.back()};
}

Array apply_linear(const Array& x, const Array& weight, const Array& bias) {
  return multiply("linear", x.reshape(as_rows(x.shape())), weight.transpose(0, 1), bias)
      .reshape(x.shape().with(-1, weight.size(0)));
}

// A 16-bit x with float32 weights, whose gradients are never rounded to 16 bits.
Tensor mixed_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const DType type = x.dtype();
  const Tensor narrow(lowered(weight.array(), type));
  const Array y = apply_linear(x.array(), narrow.array(),
                               bias.defined() ? lowered(bias.array(), type) : Array());
  return record(
      "linear", y, {x, weight, bias},
      [type, kept = weight.array().buffer().role == Buffer::Role::value ? narrow
                                                                        : Tensor()](Backward& b) {
        const Array g = b.upstream().array().reshape(as_rows(b.upstream().shape()));
        b.give(2, Tensor(g));
        if (b.wants(0)) {
          const Array w = kept.defined() ? kept.array() : lowered(b.input(1).array(), type);
          b.give(0, Tensor(multiply("linear", g, w).reshape(b.shape(0))));
        }
        if (b.wants(1))
          b.give(1, Tensor(multiply("linear", g.transpose(0, 1),
                                    b.input(0).array().reshape(as_rows(b.shape(0))), {},
                                    {.wide = true})));
      },
      Save::others);
}

}  // namespace

void detail::check_linear(const char* who, const Tensor& x, const Tensor& weight,
                          const Tensor& bias) {
  if (weight.rank() != 2 || x.rank() == 0 || x.size(-1) != weight.size(1)) {
    fail(who, ": cannot apply a weight of ", weight.shape(), " ([out, in]) to ", x.shape());
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail(who, ": the bias is ", bias.shape(), ", but the weight is ", weight.shape());
  }
}

Tensor matmul(const Tensor& left, const Tensor& right) {
  const Tensor a = Autocast::lowered(left);
  const Tensor b = Autocast::lowered(right);
  if (a.rank() == 0 || b.rank() == 0) {
    fail("matmul: cannot multiply ", a.shape(), " by ", b.shape(), ": each needs an axis");
  }
  const int64_t inner = b.size(b.rank() == 1 ? 0 : -2);
  if (a.size(-1) != inner) {
    fail("matmul: cannot multiply ", a.shape(), " by ", b.shape(), ": the inner sizes ", a.size(-1),
         " and ", inner, " differ");
  }
  if (b.rank() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.rank() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);
  if (a.rank() > 2 && b.rank() == 2) return linear(a, b.transpose(0, 1));
  return record(
      "matmul", multiply("matmul", a.array(), b.array()), {a, b},
      [](Backward& back) {
        if (back.wants(0)) back.give(0, matmul(back.upstream(), back.input(1).transpose(-1, -2)));
        if (back.wants(1)) back.give(1, matmul(back.input(0).transpose(-1, -2), back.upstream()));
      },
      Save::others);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || a.shape() != b.shape()) {
    fail("dot: ", a.shape(), " and ", b.shape(), " are not vectors of one size");
  }
  return matmul(a, b);
}

Tensor cross(const Tensor& a, const Tensor& b, int axis) {
  axis = check_axis("cross", a.shape(), axis);
  if (a.rank() != b.rank() || a.size(axis) != 3 || b.size(axis) != 3)
    fail("cross: ", a.shape(), " and ", b.shape(), " need one rank, and a size of 3 on axis ",
         axis);
  const Shape shape = broadcast("cross", a.shape(), b.shape());
  const Array y = Array::empty(shape, promote(a.dtype(), b.dtype()), a.device());
  Map map("cross");
  const auto parts = [&](const Array& x) {
    return std::array{map.read(x.select(axis, 0)), map.read(x.select(axis, 1)),
                      map.read(x.select(axis, 2))};
  };
  const std::array p = parts(a.array()), q = parts(b.array());
  for (int i = 0; i < 3; ++i)
    map.write(y.select(axis, i), p[(i + 1) % 3] * q[(i + 2) % 3] - p[(i + 2) % 3] * q[(i + 1) % 3]);
  map.run();
  const auto backward = [axis](Backward& back) {
    if (back.wants(0)) back.give(0, cross(back.input(1), back.upstream(), axis));
    if (back.wants(1)) back.give(1, cross(back.upstream(), back.input(0), axis));
  };
  return record("cross", y, {a, b}, backward, Save::others);
}

Tensor kron(const Tensor& a, const Tensor& b) {
  Shape outside, inside, joined;
  for (int axis = -std::max(a.rank(), b.rank()); axis < 0; ++axis) {
    const auto size = [&](const Tensor& x) { return -axis <= x.rank() ? x.size(axis) : 1; };
    joined.push_back(size(a) * size(b));
    for (const Shape& pair : {Shape{size(a), 1}, Shape{1, size(b)}}) {
      if (pair.product() == 1) continue;
      outside.push_back(pair[0]);
      inside.push_back(pair[1]);
    }
  }
  return (a.reshape(outside) * b.reshape(inside)).reshape(joined);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || b.rank() != 1)
    fail("outer: ", a.shape(), " and ", b.shape(), " are not vectors");
  return a.unsqueeze(1) * b;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  detail::check_linear("linear", x, weight, bias);
  if (Autocast::type() != DType::float32) {
    const Tensor input = Autocast::lowered(x);
    if (detail::takes_fp8(input, weight, bias)) return detail::fp8_linear(input, weight, bias);
    if (input.dtype() == Autocast::type() && weight.dtype() == DType::float32 &&
        (!bias.defined() || bias.dtype() == DType::float32) && !needs_second_derivative()) {
      return mixed_linear(input, weight, bias);
    }
    const std::array others{Autocast::lowered(weight), Autocast::lowered(bias)};
    const Autocast off(DType::float32);
    return linear(input, others[0], others[1]);
  }
  return record(
      "linear", apply_linear(x.array(), weight.array(), bias.defined() ? bias.array() : Array()),
      {x, weight, bias},
      [](Backward& b) {
        const Tensor g = b.upstream().reshape(as_rows(b.upstream().shape()));
        b.give(2, g);
        if (b.wants(0)) b.give(0, matmul(g, b.input(1)).reshape(b.shape(0)));
        if (b.wants(1))
          b.give(1, matmul(g.transpose(0, 1), b.input(0).reshape(as_rows(b.shape(0)))));
      },
      Save::others);
}

}  // namespace reel
