#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/nn/grouped_attention.hpp>

namespace reel::nn {
namespace {

// 2 * time - 1 is odd, and a GPU's fast matmuls need sizes that are multiples of 16 bytes.
int64_t distance_rows(int64_t time) { return round_up(2 * time, 8); }

}  // namespace

RelativeAttention::RelativeAttention(int64_t width, int64_t heads,
                                     const GroupedQueryOptions& options)
    : content(width, heads, options),
      relative_k_proj(width, width, {.bias = false}),
      bias_u(zeros({heads, content.head_size})),
      bias_v(zeros({heads, content.head_size})) {}

Tensor RelativeAttention::operator()(const Tensor& x, const Tensor& distances,
                                     AttentionOptions options) const {
  if (x.rank() != 3 || distances.shape() != Shape{distance_rows(x.size(1)), x.size(2)}) {
    fail("RelativeAttention: the input is ", x.shape(), " and the distances ", distances.shape(),
         ", not [batch, time, width] and relative_positions(time, width)");
  }
  const std::vector<Tensor> qkv =
      apply_together({&content.q_proj, &content.k_proj, &content.v_proj}, x);
  const auto queries_with = [&](const Tensor& bias) {
    return scale_and_shift(qkv[0], {}, bias.flatten());
  };
  // With the heads first, all samples share one matmul for each head.
  const auto by_head = [&](const Tensor& rows) {
    return rows.unflatten(1, bias_v.shape()).transpose(0, 1);
  };
  const double scale = options.scale.value_or(1 / std::sqrt(content.head_size));
  const Tensor keys = by_head(relative_k_proj(distances.to(qkv[0].dtype())) * scale);
  options.relative = matmul(by_head(queries_with(bias_v).flatten(0, 1)), keys.transpose(1, 2))
                         .unflatten(1, {x.size(0), x.size(1)})
                         .transpose(0, 1);
  return content.attend(queries_with(bias_u), qkv[1], qkv[2], std::move(options));
}

void RelativeAttention::visit(Visitor& v) {
  content.visit(v);
  v("relative_k_proj", relative_k_proj);
  v("bias_u", bias_u);
  v("bias_v", bias_v);
}

Tensor relative_positions(int64_t time, int64_t width, Device device) {
  const int64_t rows = distance_rows(time);
  return sinusoidal_positions(rows, width, {.offset = time - rows, .device = device})
      .flip(0)
      .contiguous();
}

}  // namespace reel::nn
