#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/nn/key_value_cache.hpp>

namespace reel::nn {
namespace {

// The CPU attends in float32, and would widen every slot for each token.
Parameter empty_slots(const Shape& shape, TensorOptions options) {
  if (options.device.is_cpu()) options.dtype = lane_of(options.dtype);
  return Parameter::buffer(zeros(shape, options));
}

}  // namespace

KeyValueCache::KeyValueCache(int64_t batch, int64_t heads, int64_t slots, int64_t size,
                             TensorOptions options)
    : keys(empty_slots({batch, heads, slots, size}, options)),
      values(empty_slots({batch, heads, slots, size}, options)) {}

Tensor KeyValueCache::attend(const Tensor& q, const Tensor& k, const Tensor& v,
                             const Operand& position, AttentionOptions options) {
  constexpr const char* who = "KeyValueCache";
  const Shape shape = keys.shape();
  if (k.rank() != 4 || k.shape() != v.shape() || k.shape().with(2, shape[2]) != shape)
    fail(who, ": the keys ", k.shape(), " and values ", v.shape(), " do not fit a cache of ",
         shape);
  if (q.rank() != 4 || q.size(2) != k.size(2))
    fail(who, ": the queries ", q.shape(), " are not one for each of the keys ", k.shape());
  if (Operation(who, {k, v}).recorded())
    fail(who, ": it has no gradient, so use it outside a Tape");
  const Tensor given = position.is_number
                           ? full({}, position.number, {position.number.dtype(), keys.device()})
                           : position.tensor;
  if (!is_integer(given.dtype()) || !expands_to(given.shape(), {shape[0]}))
    fail(who, ": the position is ", given.dtype(), " ", given.shape(), ", not integers [] or [",
         shape[0], "]");
  const Tensor first = given.to(DType::int64).expand({shape[0]});
  const Tensor end = first + k.size(2);
  fail_if(((first < 0) | (end > shape[2])).array(),
          "KeyValueCache: the position is negative, or the cache is full");
  const Tensor slots = first.reshape({-1, 1, 1, 1}) + arange(k.size(2), keys.device()).unsqueeze(1);
  const Array index = slots.array().expand(k.shape());
  scatter_into(who, Scalar::load, keys.begin_update(), 2, index, k.array());
  scatter_into(who, Scalar::load, values.begin_update(), 2, index, v.array());
  options.causal = true;
  options.offset = first;
  options.lengths = end;
  const Autocast off(DType::float32);
  return scaled_dot_product_attention(q.to(keys.dtype()), keys, values, options).to(q.dtype());
}

}  // namespace reel::nn
