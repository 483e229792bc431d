#include <cmath>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/neural/fused_attention.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

using detail::AttentionTerms;

constexpr const char* who = "attention";

int64_t distances_in(const Tensor& relative, int64_t queries, int64_t keys) {
  return std::max(queries + keys - 1, relative.rank() > 0 ? relative.size(-1) : 0);
}

void check_operands(const Tensor& q, const Tensor& k, const Tensor& v) {
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4 ||
      k.shape().part(0, 3) != v.shape().part(0, 3) || q.size(0) != k.size(0) ||
      q.size(3) != k.size(3) || k.size(1) == 0 || q.size(1) % k.size(1) != 0) {
    fail("attention: the queries ", q.shape(), ", keys ", k.shape(), " and values ", v.shape(),
         " do not agree as [batch, heads, positions, size]");
  }
  for (const Tensor* other : {&k, &v}) check_same_device(who, q.array(), other->array());
}

void check_options(const Tensor& q, const Tensor& k, const AttentionOptions& options) {
  const auto check = [&](const char* name, const Tensor& x, const char* kind, bool (*is)(DType),
                         const Shape& shape) {
    if (!x.defined()) return;
    check_same_device(who, q.array(), x.array());
    if (expands_to(x.shape(), shape) && is(x.dtype())) return;
    fail("attention: the ", name, " is ", x.dtype(), " ", x.shape(), ", but must be ", kind,
         ", and broadcast to ", shape);
  };
  const Shape scores = q.shape().with(3, k.size(2));
  check(
      "mask", options.mask, "boolean or floating", [](DType t) { return !is_integer(t); }, scores);
  check("bias", options.bias, "floating", is_floating, scores);
  check("relative bias", options.relative, "floating", is_floating,
        scores.with(3, distances_in(options.relative, q.size(2), k.size(2))));
  check("offset", options.offset.tensor, "of integers", is_integer, {q.size(0)});
  check("tensor of segments", options.segments, "of integers", is_integer, {q.size(0), q.size(2)});
  if (options.segments.defined() && q.size(2) != k.size(2))
    fail("attention: segments need as many queries as keys, not ", q.size(2), " and ", k.size(2));
  for (const auto& [lengths, x] : {std::pair{&options.lengths, &k}, {&options.query_lengths, &q}}) {
    if (!lengths->defined()) continue;
    check_same_device(who, q.array(), lengths->array());
    detail::check_lengths(who, *lengths, x->size(0), x->size(2));
  }
  if (options.offset.is_number && !is_integer(options.offset.number.dtype()))
    fail("attention: the offset is ", options.offset.number.value(), ", not an integer");
  const int64_t narrowest =
      std::min(options.window.left.value_or(0), options.window.right.value_or(0));
  if (narrowest < 0) fail("attention: a side of the window is ", narrowest);
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail("attention: the dropout is ", options.dropout, ", not in [0, 1]");
}

// For each position of [batch, positions], where its run of equal numbers begins.
Array run_starts(const Array& ids) {
  const int64_t count = ids.size(1);
  const Array starts = filled(ids.shape(), 0, DType::int64, ids.device());
  Map map(who);
  const Expr place = map.read(positions(count, ids.device()).slice(0, 1, count));
  const Expr changes = map.read(ids.slice(1, 1, count)) != map.read(ids.slice(1, 0, count - 1));
  map.write(starts.slice(1, 1, count), where(changes, place, 0));
  map.run();
  return scan(Scalar::maximum, starts, 1);
}

// Not defined if every query may see every key.
Array spans_of(const Tensor& q, int64_t keys, const AttentionOptions& options) {
  const auto& [left, right] = options.window;
  const bool is_packed = options.segments.defined();
  if ((!options.causal && !left && !right && !is_packed) || q.size(2) == 0) return {};
  const Shape shape{is_packed || !options.offset.is_number ? q.size(0) : 1, q.size(2)};
  const Array spans = Array::empty({shape[0], shape[1], 2}, DType::int32, q.device());
  Map map(who);
  const Expr place = map.position() - floor_divide(map.position(), shape[1]) * shape[1];
  const Expr own =
      options.offset.is_number
          ? place + options.offset.number
          : place + map.read(options.offset.tensor.array().reshape({-1, 1})).to(DType::int64);
  constexpr int64_t far = int64_t{1} << 40;
  Expr first = own - std::min(left.value_or(far), far);
  Expr end = own + (options.causal ? 1 : std::min(right.value_or(far), far) + 1);
  if (is_packed) {
    const Array ids = options.segments.array().expand(shape);
    first = maximum(first, map.read(run_starts(ids)));
    end = minimum(end, keys - map.read(run_starts(ids.flip(1)).flip(1)));
  }
  map.write(spans.select(2, 0), minimum(maximum(first, 0), keys));
  map.write(spans.select(2, 1), minimum(maximum(end, 0), keys));
  map.run();
  return spans.expand({q.size(0), q.size(2), 2});
}

Tensor by_key(const Tensor& relative, int64_t queries, int64_t keys) {
  const Device device = relative.device();
  if (queries == 0 || keys == 0) return zeros({queries, keys}, options_of(relative));
  const Tensor wide = relative.expand(
      broadcast(who, relative.shape(), {queries, distances_in(relative, queries, keys)}));
  const Tensor places = arange(keys, device) + (queries - 1) - arange(queries, device).unsqueeze(1);
  return gather(wide, -1, places.expand(wide.shape().with(-1, keys)));
}

AttentionTerms terms_of(const Tensor& q, int64_t keys, const AttentionOptions& options) {
  AttentionTerms terms{
      .lengths = options.lengths,
      .query_lengths = options.query_lengths,
      .spans = spans_of(q, keys, options),
      .bias = options.bias,
      .scale = options.scale.value_or(1 / std::sqrt(std::max<int64_t>(q.size(3), 1))),
      .dropout = options.dropout};
  if (options.mask.defined() && is_floating(options.mask.dtype())) {
    terms.bias = terms.bias.defined() ? terms.bias + options.mask : options.mask;
  } else {
    terms.mask = options.mask;
  }
  if (options.relative.defined()) {
    terms.is_relative = !terms.bias.defined();
    terms.bias = terms.is_relative ? options.relative
                                   : terms.bias + by_key(options.relative, q.size(2), keys);
  }
  return terms;
}

Tensor composed_attention(Tensor q, Tensor k, Tensor v, const AttentionTerms& terms) {
  Tensor visible = terms.mask;
  const auto restrict_to = [&](const Tensor& more) {
    visible = visible.defined() ? visible & more : more;
  };
  if (terms.lengths.defined()) {
    const Tensor live = length_mask(terms.lengths, k.size(2)).unsqueeze(1);
    k = where(live.unsqueeze(3), k, 0);
    v = where(live.unsqueeze(3), v, 0);
    restrict_to(live.unsqueeze(2));
  }
  Tensor asking;
  if (terms.query_lengths.defined()) {
    asking = length_mask(terms.query_lengths, q.size(2)).unsqueeze(1).unsqueeze(3);
    q = where(asking, q, 0);
    restrict_to(asking);
  }
  if (terms.spans.defined()) {
    const Tensor spans(terms.spans.unsqueeze(1));
    const Tensor key = arange(k.size(2), q.device());
    restrict_to((key >= spans.slice(3, 0, 1)) & (key < spans.slice(3, 1, 2)));
  }
  if (const int64_t group = q.size(1) / k.size(1); group != 1) {
    k = repeat_interleave(k, group, 1);
    v = repeat_interleave(v, group, 1);
  }
  // Scores are never rounded to 16 bits: a softmax needs their differences, and they may be large.
  const DType type = promote(q.dtype(), v.dtype());
  k = k.to(lane_of(type));
  const Autocast off(DType::float32);
  Tensor scores = matmul(q.to(lane_of(type)) * terms.scale, k.transpose(2, 3));
  if (terms.bias.defined()) {
    const Tensor bias = terms.bias.to(lane_of(type));
    scores = std::move(scores) + (terms.is_relative ? by_key(bias, q.size(2), k.size(2)) : bias);
  }
  if (visible.defined()) scores = where(visible, std::move(scores), -INFINITY);
  const Tensor out = matmul(dropout(softmax(scores).to(type), terms.dropout), v);
  return asking.defined() ? where(asking, out, 0) : out;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                    const AttentionOptions& options) {
  const Composite composite(who);
  check_operands(q, k, v);
  check_options(q, k, options);
  const AttentionTerms terms = terms_of(q, k.size(2), options);
  const Tensor queries = Autocast::lowered(q);
  const Tensor keys = Autocast::lowered(k);
  const Tensor values = Autocast::lowered(v);
  const Tensor fused = detail::fused_attention(queries, keys, values, terms);
  return fused.defined() ? fused : composed_attention(queries, keys, values, terms);
}

}  // namespace reel
