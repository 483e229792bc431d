#include <reel/autograd/operations.hpp>
#include <reel/nn/grouped_attention.hpp>

namespace reel::nn {
namespace {

int64_t checked_head_size(int64_t width, int64_t heads, int64_t kv_heads) {
  if (heads < 1 || width < 1 || width % heads != 0)
    fail("GroupedQueryAttention: a width of ", width, " does not split into ", heads, " heads");
  if (kv_heads < 0 || (kv_heads > 0 && heads % kv_heads != 0))
    fail("GroupedQueryAttention: ", heads, " heads do not split into ", kv_heads, " groups");
  return width / heads;
}

Tensor by_head(const Tensor& x, int64_t head_size) {
  if (x.rank() != 3)
    fail("GroupedQueryAttention: an input has ", x.rank(), " axes, not [batch, time, width]");
  return x.unflatten(2, {x.size(2) / head_size, head_size}).transpose(1, 2);
}

}  // namespace

GroupedQueryAttention::GroupedQueryAttention(int64_t width, int64_t heads,
                                             const GroupedQueryOptions& options)
    : head_size(checked_head_size(width, heads, options.kv_heads)),
      q_proj(width, width, {options.bias}),
      k_proj(width, options.kv_heads == 0 ? width : options.kv_heads * head_size,
             {options.bias && options.key_bias}),
      v_proj(width, k_proj.weight.size(0), {options.bias}),
      o_proj(width, width, {options.bias}),
      dropout{options.dropout},
      rotary(options.rotary),
      output_name(options.output_name) {}

Tensor GroupedQueryAttention::operator()(const Tensor& x, const AttentionOptions& options) const {
  const std::vector<Tensor> qkv = apply_together({&q_proj, &k_proj, &v_proj}, x);
  return attend(qkv[0], qkv[1], qkv[2], options);
}

Tensor GroupedQueryAttention::operator()(const Tensor& x, const Tensor& memory,
                                         const AttentionOptions& options) const {
  const std::vector<Tensor> kv = apply_together({&k_proj, &v_proj}, memory);
  return attend(q_proj(x), kv[0], kv[1], options);
}

// For a few tokens, joining the weights would cost more than the matmuls.
Tensor GroupedQueryAttention::operator()(const Tensor& x, KeyValueCache& cache,
                                         const Operand& position,
                                         const AttentionOptions& options) const {
  const auto turned = [&](const Linear& projection) {
    Tensor y = by_head(projection(x), head_size);
    if (!rotary) return y;
    RotaryOptions here = *rotary;
    here.offset = position;
    return reel::rotary(y, here);
  };
  const Tensor mixed = cache.attend(turned(q_proj), turned(k_proj), by_head(v_proj(x), head_size),
                                    position, options);
  return o_proj(mixed.transpose(1, 2).flatten(2));
}

Tensor GroupedQueryAttention::attend(const Tensor& q, const Tensor& k, const Tensor& v,
                                     AttentionOptions options) const {
  const auto turned = [&](const Tensor& x) { return rotary ? reel::rotary(x, *rotary) : x; };
  options.dropout = dropout.training ? dropout.probability : 0;
  const Tensor queries = turned(by_head(q, head_size));
  const Tensor keys = turned(by_head(k, head_size));
  // A view of v would keep q and k for the backward, as they were before they were turned.
  const Tensor values = by_head(rotary ? v.contiguous() : v, head_size);
  const Tensor mixed = scaled_dot_product_attention(queries, keys, values, options);
  return o_proj(mixed.transpose(1, 2).flatten(2));
}

void GroupedQueryAttention::visit(Visitor& v) {
  v("q_proj", q_proj);
  v("k_proj", k_proj);
  v("v_proj", v_proj);
  v(output_name, o_proj);
  dropout.visit(v);
}

}  // namespace reel::nn
