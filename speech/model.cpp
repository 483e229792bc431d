#include <reel/reel.hpp>
#include <reel/speech/model.hpp>

namespace reel::speech {
namespace {

ModelSettings checked(const ModelSettings& settings) {
  settings.check();
  return settings;
}

}  // namespace

void ModelSettings::check() const {
  const auto within = [](int value, int most) { return value >= 1 && value <= most; };
  if (!within(channels, 512) || !within(width, 2048) || !within(blocks, 64) ||
      !within(kernel, 255) || kernel % 2 == 0 || !(dropout >= 0 && dropout < 1)) {
    fail(
        "a model has up to 512 channels, a width of 2048 and 64 blocks, an odd kernel up to 255, "
        "and a dropout below 1; not ",
        channels, ", ", width, ", ", blocks, ", ", kernel, " and ", dropout);
  }
}

ConvModel::Block::Block(const ModelSettings& settings)
    : mix(settings.width, settings.width, settings.kernel,
          {.padding = settings.kernel / 2, .groups = settings.width}),
      norm(settings.width),
      widen(settings.width, int64_t{2} * settings.width),
      narrow(int64_t{2} * settings.width, settings.width),
      drop{settings.dropout} {}

Tensor ConvModel::Block::operator()(const Tensor& x, const Tensor& live) const {
  return x + drop(narrow(relu(widen(norm(mix(where(live, x, 0)))))));
}

void ConvModel::Block::visit(nn::Visitor& v) {
  v("mix", mix);
  v("norm", norm);
  v("widen", widen);
  v("narrow", narrow);
  v("drop", drop);
}

ConvModel::ConvModel(int64_t bands, int64_t classes, const ModelSettings& settings)
    : first_(1, ceil_div(checked(settings).channels, 2), 3, {.stride = 2, .padding = 1}),
      second_(ceil_div(settings.channels, 2), settings.channels, 3, {.stride = 2, .padding = 1}),
      project_(settings.channels * ceil_div(bands, stride), settings.width),
      project_norm_(settings.width),
      head_norm_(settings.width),
      head_(settings.width, classes) {
  for (int i = 0; i < settings.blocks; ++i) blocks_.emplace_back(settings);
}

Tensor ConvModel::operator()(const Tensor& features, const Tensor& lengths) const {
  if (features.rank() != 3)
    fail("ConvModel: the features are ", features.shape(), ", not [batch, time, bands]");
  // An output frame reads no further than the end of its own four input frames, so a whole number
  // of those makes the front blind to the padding.
  const int64_t frames = round_up(features.size(1), stride);
  const Tensor heard = length_mask(lengths, frames).unsqueeze(2);
  const Tensor live = heard.slice(1, 0, frames, stride).contiguous();
  Tensor x = where(heard, pad(features, 1, 0, frames - features.size(1)), 0);
  x = relu(second_(relu(first_(x.unsqueeze(3)))));
  x = project_norm_(project_(x.flatten(2)));
  for (const Block& block : blocks_) x = block(x, live);
  return head_(head_norm_(x));
}

void ConvModel::visit(nn::Visitor& v) {
  v("first", first_);
  v("second", second_);
  v("project", project_);
  v("project_norm", project_norm_);
  v("blocks", blocks_);
  v("head_norm", head_norm_);
  v("head", head_);
}

}  // namespace reel::speech
