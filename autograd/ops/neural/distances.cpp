// `cdist`. Its kernel subtracts before it squares: by way of a matmul, |a|^2 - 2 a.b + |b|^2 would
// lose the distance between near points.
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

using Term = call::Differences::Term;

// [..., rows, columns] as the kernel takes it.
Array as_matrices(const Array& x, Shape batch) {
  batch.push_back(x.size(-2));
  batch.push_back(x.size(-1));
  return x.expand(batch).to(DType::float32).contiguous().reshape({-1, x.size(-2), x.size(-1)});
}

Array sum_terms(Term term, Shape batch, const Array& left, const Array& right,
                const Array& origin = {}) {
  call::Differences call{term, as_matrices(left, batch), as_matrices(right, batch),
                         origin.defined() ? as_matrices(origin, batch) : Array()};
  batch.push_back(left.size(-2));
  batch.push_back(right.size(-1));
  Array out = Array::empty(batch, DType::float32, left.device());
  call.out = out.reshape({-1, left.size(-2), right.size(-1)});
  dispatch(out.device(), call);
  return out;
}

// The gradient of a[i] is the sum over j of weight[i, j] (a[i] - b[j]), or for p = 1 of weight
// times the sign. It is made transposed, since there may be very few coordinates.
void give_gradients(Backward& b, const Shape& batch, const Array& euclidean) {
  const Term term = euclidean.defined() ? Term::weighted_difference : Term::weighted_sign;
  Array weights = b.upstream().array();
  if (euclidean.defined()) {
    Map map("cdist");
    const Expr distance = map.read(euclidean);
    weights = map.result(where(distance == 0, 0, div_or_zero(map.read(weights), distance)));
  }
  const std::array points{b.input(0).array().transpose(-1, -2).contiguous(),
                          b.input(1).array().transpose(-1, -2).contiguous()};
  for (const int i : {0, 1}) {
    if (!b.wants(i)) continue;
    const Array by_other = i == 0 ? weights.transpose(-1, -2) : weights;
    b.give(i, Tensor(sum_terms(term, batch, points[1 - i], by_other, points[i]).transpose(-1, -2)));
  }
}

// In float32, for p of 1 or 2.
Tensor fused_cdist(const Tensor& a, const Tensor& b, double p) {
  check_same_device("cdist", a.array(), b.array());
  const Shape batch =
      broadcast("cdist", a.shape().part(0, a.rank() - 2), b.shape().part(0, b.rank() - 2));
  Array result = sum_terms(p == 2 ? Term::square : Term::absolute, batch, a.array(),
                           b.array().transpose(-1, -2));
  if (p == 2) {
    Map map("cdist");
    result = map.result(sqrt(map.read(std::move(result))));
  }
  return record(
      "cdist", result, {a, b},
      [batch, euclidean = p == 2 ? result : Array()](Backward& back) {
        give_gradients(back, batch, euclidean);
      },
      Save::inputs);
}

}  // namespace

Tensor cdist(const Tensor& a, const Tensor& b, double p) {
  const Composite composite("cdist");
  if (a.rank() < 2 || b.rank() < 2 || a.size(-1) != b.size(-1)) {
    fail("cdist: ", a.shape(), " and ", b.shape(), " do not have rows of one size");
  }
  const DType type = promote(a.dtype(), b.dtype());
  if ((p == 1 || p == 2) && lane_of(type) == DType::float32 && a.numel() > 0 && b.numel() > 0 &&
      !needs_second_derivative() && accepts(a.device(), call::Differences{})) {
    return fused_cdist(a, b, p).to(Autocast::type() == DType::float32 ? type : DType::float32);
  }
  return norm(a.unsqueeze(-2) - b.unsqueeze(-3), {.p = p, .axes = -1});
}

}  // namespace reel
