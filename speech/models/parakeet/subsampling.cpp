#include <bit>
#include <reel/autograd/operations.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/speech/parakeet.hpp>

namespace reel::speech {
namespace {

int64_t output_bins(const ParakeetSettings& s) {
  if (s.subsampling_factor < 2 || !std::has_single_bit<unsigned>(s.subsampling_factor))
    fail("Parakeet: subsampling_factor is ", s.subsampling_factor, ", not 2, 4, 8 or the like");
  return ceil_div(s.num_mel_bins, s.subsampling_factor);
}

Tensor halved(const Tensor& lengths) {
  return lengths.defined() ? floor_divide(lengths + 1, 2) : lengths;
}

}  // namespace

ParakeetSubsampling::ParakeetSubsampling(const ParakeetSettings& settings)
    : bins(settings.num_mel_bins),
      first(1, settings.subsampling_conv_channels, 3, {.stride = 2, .padding = 1}),
      linear(settings.subsampling_conv_channels * output_bins(settings), settings.hidden_size) {
  const int64_t channels = settings.subsampling_conv_channels;
  for (int left = settings.subsampling_factor; left > 2; left /= 2) {
    rest.push_back(
        {nn::Conv2d(channels, channels, 3, {.stride = 2, .padding = 1, .groups = channels}),
         nn::Conv2d(channels, channels, 1)});
  }
}

Tensor ParakeetSubsampling::operator()(const Tensor& mels, Tensor lengths) const {
  if (mels.rank() != 3 || mels.size(2) != bins)
    fail("Parakeet: the features are ", mels.shape(), ", not [batch, time, ", bins, "]");
  const auto activate = [&](Tensor y) {
    lengths = halved(lengths);
    return relu(mask_padding(std::move(y), lengths));
  };
  Tensor x = activate(first(mask_padding(mels, lengths).unsqueeze(3)));
  for (const Separable& each : rest) x = activate(each.pointwise(each.depthwise(x)));
  // The weight has the channels before the bins, and is far smaller to reorder than x.
  const Tensor weight = linear.weight.value().unflatten(1, {x.size(3), x.size(2)});
  return reel::linear(x.flatten(2), weight.transpose(1, 2).flatten(1), linear.bias);
}

Tensor ParakeetSubsampling::output_lengths(Tensor lengths) const {
  for (size_t i = 0; i <= rest.size(); ++i) lengths = halved(lengths);
  return lengths;
}

// The original's list also counts each ReLU.
void ParakeetSubsampling::visit(nn::Visitor& v) {
  v("layers.0", first);
  for (size_t i = 0; i < rest.size(); ++i) {
    v(message("layers.", 3 * i + 2), rest[i].depthwise);
    v(message("layers.", 3 * i + 3), rest[i].pointwise);
  }
  v("linear", linear);
}

}  // namespace reel::speech
