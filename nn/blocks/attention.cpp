#include <reel/autograd/operations.hpp>
#include <reel/nn/attention.hpp>
#include <reel/nn/init.hpp>

namespace reel::nn {
namespace {

Parameter projection(int64_t outputs, int64_t inputs) {
  Parameter weight(empty({outputs, inputs}));
  init::xavier_uniform(weight);
  return weight;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t width, int64_t heads,
                                       const MultiheadOptions& options)
    : out_proj(width, width, {options.bias}),
      heads(heads),
      dropout{options.dropout},
      rotary(options.rotary) {
  if (heads < 1 || width < 1 || width % heads != 0)
    fail("MultiheadAttention: a width of ", width, " does not split into ", heads, " heads");
  const int64_t kdim = options.kdim == 0 ? width : options.kdim;
  const int64_t vdim = options.vdim == 0 ? width : options.vdim;
  if (kdim == width && vdim == width) {
    in_proj_weight = projection(3 * width, width);
  } else {
    q_proj_weight = projection(width, width);
    k_proj_weight = projection(width, kdim);
    v_proj_weight = projection(width, vdim);
  }
  if (options.bias) in_proj_bias = Parameter(zeros({3 * width}));
  init::constant(out_proj.bias, 0);
}

Tensor MultiheadAttention::operator()(const Tensor& x, const Masks& masks) const {
  if (!in_proj_weight.defined()) return (*this)(x, x, x, masks);
  return attend(chunk(linear(x, in_proj_weight, in_proj_bias), 3, -1), masks);
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const Masks& masks) const {
  const std::vector<Tensor> weights =
      in_proj_weight.defined() ? chunk(in_proj_weight, 3)
                               : std::vector<Tensor>{q_proj_weight, k_proj_weight, v_proj_weight};
  const std::vector<Tensor> biases =
      in_proj_bias.defined() ? chunk(in_proj_bias, 3) : std::vector<Tensor>(3);
  return attend({linear(query, weights[0], biases[0]), linear(key, weights[1], biases[1]),
                 linear(value, weights[2], biases[2])},
                masks);
}

Tensor MultiheadAttention::attend(std::vector<Tensor> projected, const Masks& masks) const {
  for (Tensor& x : projected) {
    if (x.rank() != 3)
      fail("MultiheadAttention: an input has ", x.rank(), " axes, not [batch, time, width]");
    x = x.unflatten(2, {heads, -1}).transpose(1, 2);
  }
  for (int i = 0; i < 2 && rotary; ++i) projected[i] = reel::rotary(projected[i], *rotary);
  const Tensor mixed =
      scaled_dot_product_attention(projected[0], projected[1], projected[2],
                                   {.mask = masks.mask,
                                    .lengths = masks.lengths,
                                    .causal = masks.causal,
                                    .dropout = dropout.training ? dropout.probability : 0,
                                    .bias = masks.bias,
                                    .query_lengths = masks.query_lengths,
                                    .segments = masks.segments,
                                    .window = masks.window});
  return out_proj(mixed.transpose(1, 2).flatten(2));
}

void MultiheadAttention::visit(Visitor& v) {
  v("in_proj_weight", in_proj_weight);
  v("q_proj_weight", q_proj_weight);
  v("k_proj_weight", k_proj_weight);
  v("v_proj_weight", v_proj_weight);
  v("in_proj_bias", in_proj_bias);
  v("out_proj", out_proj);
  dropout.visit(v);
}

}  // namespace reel::nn
