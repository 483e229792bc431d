#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/recompute.hpp>
#include <reel/speech/parakeet.hpp>

namespace reel::speech {
namespace {

ParakeetLayer::FeedForward make_feed_forward(const ParakeetSettings& s) {
  return {nn::LayerNorm(s.hidden_size),
          nn::Linear(s.hidden_size, s.intermediate_size, {s.attention_bias}),
          nn::Linear(s.intermediate_size, s.hidden_size, {s.attention_bias})};
}

// A convolution of one frame is a matmul, which needs no plan for each length.
Tensor pointwise(const nn::Conv1d& conv, const Tensor& x) {
  return linear(x, conv.weight.value().squeeze(2), conv.bias);
}

}  // namespace

ParakeetLayer::ParakeetLayer(const ParakeetSettings& settings)
    : feed_forward1(make_feed_forward(settings)),
      feed_forward2(make_feed_forward(settings)),
      self_attn(settings.hidden_size, settings.num_attention_heads,
                {.dropout = settings.attention_dropout, .bias = settings.attention_bias}),
      pointwise_conv1(settings.hidden_size, int64_t{2} * settings.hidden_size, 1,
                      {.bias = settings.convolution_bias}),
      depthwise_conv(settings.hidden_size, settings.hidden_size, settings.conv_kernel_size,
                     {.padding = settings.conv_kernel_size / 2,
                      .groups = settings.hidden_size,
                      .bias = settings.convolution_bias}),
      pointwise_conv2(settings.hidden_size, settings.hidden_size, 1,
                      {.bias = settings.convolution_bias}),
      batch_norm(settings.hidden_size),
      norm_self_att(settings.hidden_size),
      norm_conv(settings.hidden_size),
      norm_out(settings.hidden_size),
      activation_dropout{settings.activation_dropout},
      fixed_statistics(settings.fixed_statistics) {
  batch_norm.training = !fixed_statistics;
  if (settings.conv_kernel_size % 2 == 0)
    fail("Parakeet: conv_kernel_size is ", settings.conv_kernel_size, ", but must be odd");
}

Tensor ParakeetLayer::operator()(Tensor x, const Tensor& distances, const Tensor& lengths) const {
  const auto feed = [&](const FeedForward& block) {
    return 0.5 * block.linear2(activation_dropout(silu(block.linear1(block.norm(x)))));
  };
  x += feed(feed_forward1);
  x += self_attn(norm_self_att(x), distances, {.lengths = lengths});
  const Tensor gated = mask_padding(glu(pointwise(pointwise_conv1, norm_conv(x))), lengths);
  x += pointwise(pointwise_conv2, silu(batch_norm(depthwise_conv(gated), lengths)));
  return norm_out(x + feed(feed_forward2));
}

void ParakeetLayer::visit(nn::Visitor& v) {
  const auto name_feed_forward = [&](const std::string& name, FeedForward& block) {
    v("norm_" + name, block.norm);
    v(name + ".linear1", block.linear1);
    v(name + ".linear2", block.linear2);
  };
  name_feed_forward("feed_forward1", feed_forward1);
  v("norm_self_att", norm_self_att);
  v("self_attn", self_attn);
  v("norm_conv", norm_conv);
  v("conv.pointwise_conv1", pointwise_conv1);
  v("conv.depthwise_conv", depthwise_conv);
  if (fixed_statistics) {  // without its mode
    v("conv.norm", static_cast<nn::WeightAndBias&>(batch_norm));
    v("conv.norm.running_mean", batch_norm.running_mean);
    v("conv.norm.running_var", batch_norm.running_var);
    v("conv.norm.num_batches_tracked", batch_norm.num_batches_tracked);
  } else {
    v("conv.norm", batch_norm);
  }
  v("conv.pointwise_conv2", pointwise_conv2);
  name_feed_forward("feed_forward2", feed_forward2);
  v("norm_out", norm_out);
  activation_dropout.visit(v);
}

ParakeetEncoder::ParakeetEncoder(const ParakeetSettings& settings)
    : subsampling(settings),
      dropout{settings.dropout},
      input_scale(settings.scale_input ? std::sqrt(settings.hidden_size) : 1) {
  for (int i = 0; i < settings.num_hidden_layers; ++i) layers.emplace_back(settings);
}

Tensor ParakeetEncoder::operator()(const Tensor& mels, const Tensor& lengths) const {
  Tensor x = dropout(subsampling(mels, lengths) * input_scale);
  const Tensor frames = subsampling.output_lengths(lengths);
  const Tensor distances = nn::relative_positions(x.size(1), x.size(2), x.device()).to(x.dtype());
  for (const ParakeetLayer& layer : layers)
    x = recomputes ? checkpoint(std::cref(layer), x, distances, frames)
                   : layer(std::move(x), distances, frames);
  return x;
}

void ParakeetEncoder::visit(nn::Visitor& v) {
  v("subsampling", subsampling);
  v("layers", layers);
  dropout.visit(v);
}

ParakeetCtc::ParakeetCtc(int64_t classes, const ParakeetSettings& settings)
    : encoder(settings), ctc_head(settings.hidden_size, classes, 1) {}

Tensor ParakeetCtc::operator()(const Tensor& mels, const Tensor& lengths) const {
  return pointwise(ctc_head, encoder(mels, lengths));
}

void ParakeetCtc::visit(nn::Visitor& v) {
  v("encoder", encoder);
  v("ctc_head", ctc_head);
}

}  // namespace reel::speech
