#include <algorithm>
#include <reel/autograd/arithmetic.hpp>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/matmul.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>
#include <reel/core/reduce.hpp>
#include <reel/core/table.hpp>

namespace reel {
namespace {

// The composed default: products and sums, a few of the inner positions at a time.
void multiply_composed(const call::Matmul& call) {
  constexpr int64_t most_products = 1 << 22;
  const int64_t step = std::max<int64_t>(1, most_products / call.out.numel());
  const DType lane = lane_of(call.out.dtype());
  Array total = call.bias.defined() ? call.bias : filled({}, 0, lane, call.out.device());
  for (int64_t k = 0; k < call.a.size(2); k += step) {
    Map products("matmul");
    const Expr left = products.read(call.a.slice(2, k, k + step).unsqueeze(3)).to(lane);
    const Expr right = products.read(call.b.slice(1, k, k + step).unsqueeze(1));
    const Array part =
        reduce(Scalar::add, products.result(left * right), {2}).select(2, 0).to(lane);
    Map sum("matmul");
    total = sum.result(sum.read(part) + sum.read(std::move(total)));
  }
  copy_into(call.out, total);
}

// Views or copies [..., rows, columns] as [batch, rows, columns] in a form that BLAS takes.
call::MatrixForm as_matrices(Array& x, Shape batch) {
  const Shape flat{batch.product(), x.size(-2), x.size(-1)};
  batch.push_back(x.size(-2));
  batch.push_back(x.size(-1));
  x = x.expand(batch).reshape(flat);
  if (const auto form = call::MatrixForm::of(x)) return *form;
  x = x.clone();
  return {.transposed = false, .leading = x.size(2)};
}

// Both have at least two axes, and their inner sizes agree.
Array multiply(const char* who, const Array& a, const Array& b, const Array& bias = {}) {
  check_same_device(who, a, b);
  check_same_device(who, a, bias);
  DType type = promote(a.dtype(), b.dtype());
  if (bias.defined()) type = promote(type, bias.dtype());
  const Shape batch =
      broadcast(who, a.shape().part(0, a.rank() - 2), b.shape().part(0, b.rank() - 2));
  Shape shape = batch;
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  if (checked_count(who, shape) == 0) return Array::empty(shape, type, a.device());

  call::Matmul call{.a = a.to(type), .b = b.to(type)};
  call.a_form = as_matrices(call.a, batch);
  call.b_form = as_matrices(call.b, batch);
  if (bias.defined()) call.bias = bias.to(type).contiguous();
  const bool accepted = a.size(-1) > 0 && accepts(a.device(), call);
  if (!accepted && is_floating(type) && lane_of(type) != type) {
    // A device without 16-bit products may have float32's, which beats the composed form by far.
    return multiply(who, a.to(lane_of(type)), b, bias).to(type);
  }
  Array out = Array::empty(shape, type, a.device());
  call.out = out.reshape({-1, a.size(-2), b.size(-1)});
  if (accepted) {
    dispatch(a.device(), call);
  } else {
    multiply_composed(call);
  }
  return out;
}

// [..., width] as [rows, width]. The rows are counted, since -1 is ambiguous for width 0.
Shape as_rows(const Shape& shape) {
  return {shape.part(0, shape.size() - 1).product(), shape.back()};
}

}  // namespace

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

Tensor outer(const Tensor& a, const Tensor& b) {
  if (a.rank() != 1 || b.rank() != 1)
    fail("outer: ", a.shape(), " and ", b.shape(), " are not vectors");
  return a.unsqueeze(1) * b;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (Autocast::type() != DType::float32) {
    const std::array inputs{Autocast::lowered(x), Autocast::lowered(weight),
                            Autocast::lowered(bias)};
    const Autocast off(DType::float32);
    return linear(inputs[0], inputs[1], inputs[2]);
  }
  if (weight.rank() != 2 || x.rank() == 0 || x.size(-1) != weight.size(1)) {
    fail("linear: cannot apply a weight of ", weight.shape(), " ([out, in]) to ", x.shape());
  }
  if (bias.defined() && bias.shape() != Shape{weight.size(0)}) {
    fail("linear: the bias is ", bias.shape(), ", but the weight is ", weight.shape());
  }
  Shape shape = x.shape();
  shape[x.rank() - 1] = weight.size(0);
  const Array y = multiply("linear", x.array().reshape(as_rows(x.shape())),
                           weight.array().transpose(0, 1), bias.defined() ? bias.array() : Array());
  return record(
      "linear", y.reshape(shape), {x, weight, bias},
      [](Backward& b) {
        const Tensor g = b.upstream().reshape(as_rows(b.upstream().shape()));
        if (b.wants(0)) b.give(0, matmul(g, b.input(1)).reshape(b.shape(0)));
        if (b.wants(1))
          b.give(1, matmul(g.transpose(0, 1), b.input(0).reshape(as_rows(b.shape(0)))));
        b.give(2, g);
      },
      Save::others);
}

}  // namespace reel
