#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/ops/neural/fused_attention.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <reel/core/random.hpp>

namespace reel::detail {
namespace {

Array suited(const Tensor& x) {
  return call::Attention::suits(x.array()) ? x.array() : x.array().clone();
}

// Laid out as [batch, positions, heads, size], which is how the layers around it have their heads.
Array like_heads(const Array& x) {
  return Array::empty({x.size(0), x.size(2), x.size(1), x.size(3)}, x.dtype(), x.device())
      .transpose(1, 2);
}

Shape scores_of(const call::Attention& call) { return call.q.shape().with(3, call.k.size(2)); }

// Only what is distinct is copied.
Array with_adjacent_keys(const Array& x) {
  const bool suits = x.stride(3) == 0 || x.stride(3) == 1;
  return suits ? x : without_repeats(x, 3).clone().expand(x.shape());
}

Array expanded(const Array& bias, const Shape& scores, bool is_relative) {
  const int64_t given = bias.rank() > 0 ? bias.size(-1) : 1;
  return bias.expand(is_relative ? scores.with(3, std::max(given, scores[2] + scores[3] - 1))
                                 : scores);
}

// The samples and heads lie in the bias's order, so that undoing the views that made it needs no
// copy.
Array room_for_gradient(const Array& bias, DType type) {
  if (bias.stride(0) == 0 || bias.stride(0) >= bias.stride(1))
    return empty_rows(bias.shape(), type, bias.device());
  return empty_rows(bias.transpose(0, 1).shape(), type, bias.device()).transpose(0, 1);
}

// Each row of a bias by distance begins one place earlier than the row before.
Array as_scores(const Array& bias, const Shape& scores, bool is_relative) {
  Array x = with_adjacent_keys(expanded(bias, scores, is_relative));
  if (!is_relative) return x;
  return Array::view(x.shared_buffer(), x.slice(3, scores[2] - 1, INT64_MAX).offset(), scores,
                     x.strides().with(2, x.stride(2) - x.stride(3)), x.dtype());
}

void give_gradients(Backward& b, call::Attention call, const Tensor& out, bool is_relative) {
  call.q = suited(b.input(0));
  call.k = suited(b.input(1));
  call.v = suited(b.input(2));
  call.out = out.array();
  call.dout = suited(b.upstream());
  call.dq = like_heads(call.q);
  call.dk = like_heads(call.k);
  call.dv = like_heads(call.v);
  const Shape scores = scores_of(call);
  if (b.input(3).defined()) call.bias = as_scores(b.input(3).array(), scores, is_relative);
  Array dbias;
  if (b.wants(3)) {
    dbias = room_for_gradient(expanded(b.input(3).array(), scores, is_relative), call.q.dtype());
    if (is_relative || call.spans.defined() || call.lengths.defined() ||
        call.query_lengths.defined())
      fill(dbias, 0);
    call.dbias = as_scores(dbias, scores, is_relative);
  }
  dispatch(call.q.device(), call);
  b.give(0, Tensor(call.dq));
  b.give(1, Tensor(call.dk));
  b.give(2, Tensor(call.dv));
  if (dbias.defined()) b.give(3, Tensor(dbias));
}

// q, k and v have one type and one size of head, which the device accepts.
Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionTerms& terms) {
  const auto counts = [](const Tensor& x) {
    return x.defined() ? x.array().to(DType::int32).contiguous() : Array();
  };
  call::Attention call{.q = suited(q),
                       .k = suited(k),
                       .v = suited(v),
                       .lengths = counts(terms.lengths),
                       .query_lengths = counts(terms.query_lengths),
                       .spans = terms.spans,
                       .scale = terms.scale,
                       .dropout = terms.dropout};
  const Tensor bias = !terms.bias.defined() || terms.bias.dtype() == q.dtype()
                          ? terms.bias
                          : terms.bias.to(DType::float32);
  if (bias.defined()) call.bias = as_scores(bias.array(), scores_of(call), terms.is_relative);
  if (terms.mask.defined())
    call.mask = with_adjacent_keys(terms.mask.array().expand(scores_of(call)));
  if (terms.dropout > 0) call.seed = random_bits({1}, q.device());
  call.out = like_heads(call.q);
  call.moments = Array::empty(q.shape().with(3, 2), DType::float32, q.device());
  dispatch(q.device(), call);
  call.q = call.k = call.v = call.bias = call.workspace = {};
  const Tensor out(std::exchange(call.out, {}));
  return record(
      "attention", out.array(), {q, k, v, bias},
      [call, out, is_relative = terms.is_relative](Backward& b) {
        give_gradients(b, call, out, is_relative);
      },
      Save::inputs);
}

}  // namespace

// Heads are padded with zeros to a size that kernels take. Where 16 bits are declined, float32 may
// not be.
Tensor fused_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                       const AttentionTerms& terms) {
  if (q.numel() == 0 || k.numel() == 0 || v.numel() == 0 || !is_floating(q.dtype())) return {};
  const DType own = promote(promote(q.dtype(), k.dtype()), v.dtype());
  const auto size_as = [&](DType type) {
    return round_up(std::max(q.size(3), v.size(3)), 16 / size_of(type));
  };
  const auto refusal_as = [&](DType type) {
    const auto like = [&](const Tensor& x) {
      return Array::borrow(nullptr, x.shape().with(3, size_as(type)), type, x.device());
    };
    const auto term = [&](const Tensor& x, DType as) {
      return x.defined() ? Array::borrow(nullptr, {1, 1, 1, 1}, as, x.device()) : Array();
    };
    return refusal(q.device(), call::Attention{.q = like(q),
                                               .k = like(k),
                                               .mask = term(terms.mask, DType::boolean),
                                               .bias = term(terms.bias, DType::float32)});
  };
  const DType type =
      refusal_as(own) != nullptr && refusal_as(lane_of(own)) == nullptr ? lane_of(own) : own;
  const char* reason = refusal_as(type);
  if (!(terms.scale > 0) || terms.dropout == 1) reason = "its scale or dropout leaves no softmax";
  if (needs_second_derivative()) reason = "a second derivative may be taken";
  if (!stays_fused("attention", reason)) return {};
  const int64_t size = size_as(type);
  stays_fused("using keys and values in place",
              size == k.size(3) && size == v.size(3) && type == k.dtype()
                  ? nullptr
                  : "the kernel takes another type or size of head");
  const auto padded = [&](const Tensor& x) {
    return x.size(3) == size ? x.to(type) : pad(x.to(type), 3, 0, size - x.size(3));
  };
  const Tensor out = attend(padded(q), padded(k), padded(v), terms);
  return (v.size(3) == size ? out : out.slice(3, 0, v.size(3))).to(own);
}

}  // namespace reel::detail
