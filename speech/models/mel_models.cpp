// The models that hear log-mel features.
#include <reel/autograd/operations.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/nn/conformer.hpp>
#include <reel/speech/model.hpp>

namespace reel::speech {
namespace {

constexpr int64_t subsampling = 4;

template <class Settings>
void check(const Settings& s) {
  const auto within = [](int value, int most) { return value >= 1 && value <= most; };
  if (!within(s.channels, 512) || !within(s.width, 2048) || !within(s.blocks, 64) ||
      !within(s.kernel, 255) || s.kernel % 2 == 0 || !(s.dropout >= 0 && s.dropout < 1)) {
    fail(
        "a model has up to 512 channels, a width of 2048 and 64 blocks, an odd kernel up to 255, "
        "and a dropout below 1; not ",
        s.channels, ", ", s.width, ", ", s.blocks, ", ", s.kernel, " and ", s.dropout);
  }
}

class MelModel : public AcousticModel {
 public:
  MelModel(int64_t bands, int64_t classes, int64_t channels, int64_t width)
      : first_(1, ceil_div(channels, 2), 3, {.stride = 2, .padding = 1}),
        second_(ceil_div(channels, 2), channels, 3, {.stride = 2, .padding = 1}),
        project_(channels * ceil_div(bands, subsampling), width),
        project_norm_(width),
        head_norm_(width),
        head_(width, classes) {}

  Tensor operator()(const Tensor& features, const Tensor& lengths) const final {
    return with_context(features, lengths, {});
  }

  Tensor with_context(const Tensor& features, const Tensor& lengths,
                      const Tensor& context) const final {
    if (features.rank() != 3)
      fail("the features are ", features.shape(), ", not [batch, time, bands]");
    // An output frame reads no further than the end of its own four input frames, so a whole number
    // of those makes the front blind to the padding.
    const int64_t frames = round_up(features.size(1), subsampling);
    Tensor x = where(length_mask(lengths, frames).unsqueeze(2),
                     pad(features, 1, 0, frames - features.size(1)), 0);
    x = relu(second_(relu(first_(x.unsqueeze(3)))));
    x = project_norm_(project_(x.flatten(2)));
    Tensor y = run_blocks(x, floor_divide(lengths + (subsampling - 1), subsampling));
    if (context.defined()) y = context * y + (1 - context) * x;
    return head_(head_norm_(y));
  }

  int64_t stride() const final { return subsampling; }
  nn::Linear* last_layer() final { return &head_; }

  void visit(nn::Visitor& v) final {
    v("first", first_);
    v("second", second_);
    v("project", project_);
    v("project_norm", project_norm_);
    visit_blocks(v);
    v("head_norm", head_norm_);
    v("head", head_);
  }

 private:
  virtual Tensor run_blocks(Tensor x, const Tensor& lengths) const = 0;
  virtual void visit_blocks(nn::Visitor& v) = 0;

  nn::Conv2d first_, second_;
  nn::Linear project_;
  nn::LayerNorm project_norm_, head_norm_;
  nn::Linear head_;
};

struct ConvBlock {
  explicit ConvBlock(const ConvSettings& settings)
      : mix(settings.width, settings.width, settings.kernel,
            {.padding = settings.kernel / 2, .groups = settings.width}),
        norm(settings.width),
        widen(settings.width, int64_t{2} * settings.width),
        narrow(int64_t{2} * settings.width, settings.width),
        drop{settings.dropout} {}

  Tensor operator()(const Tensor& x, const Tensor& live) const {
    return x + drop(narrow(relu(widen(norm(mix(where(live, x, 0)))))));
  }

  void visit(nn::Visitor& v) {
    v("mix", mix);
    v("norm", norm);
    v("widen", widen);
    v("narrow", narrow);
    v("drop", drop);
  }

  nn::Conv1d mix;
  nn::LayerNorm norm;
  nn::Linear widen, narrow;
  nn::Dropout drop;
};

class ConvModel final : public MelModel {
 public:
  ConvModel(int64_t bands, int64_t classes, const ConvSettings& settings)
      : MelModel(bands, classes, settings.channels, settings.width) {
    for (int i = 0; i < settings.blocks; ++i) blocks_.emplace_back(settings);
  }

 private:
  Tensor run_blocks(Tensor x, const Tensor& lengths) const override {
    const Tensor live = length_mask(lengths, x.size(1)).unsqueeze(2);
    for (const ConvBlock& block : blocks_) x = block(x, live);
    return x;
  }
  void visit_blocks(nn::Visitor& v) override { v("blocks", blocks_); }

  std::vector<ConvBlock> blocks_;
};

class ConformerModel final : public MelModel {
 public:
  ConformerModel(int64_t bands, int64_t classes, const ConformerSettings& settings)
      : MelModel(bands, classes, settings.channels, settings.width),
        blocks_(
            settings.width, settings.heads, settings.blocks,
            {.kernel = settings.kernel, .dropout = settings.dropout, .rotary = RotaryOptions()}) {}

 private:
  Tensor run_blocks(Tensor x, const Tensor& lengths) const override {
    return blocks_(std::move(x), lengths);
  }
  void visit_blocks(nn::Visitor& v) override { v("blocks", blocks_); }

  nn::Conformer blocks_;
};

}  // namespace

std::unique_ptr<AcousticModel> make_model(int64_t bands, int64_t classes,
                                          const ConvSettings& settings) {
  check(settings);
  return std::make_unique<ConvModel>(bands, classes, settings);
}

std::unique_ptr<AcousticModel> make_model(int64_t bands, int64_t classes,
                                          const ConformerSettings& settings) {
  check(settings);
  if (settings.heads < 1 || settings.width % (int64_t{2} * settings.heads) != 0)
    fail("a width of ", settings.width, " does not split into ", settings.heads,
         " heads of an even size");
  return std::make_unique<ConformerModel>(bands, classes, settings);
}

}  // namespace reel::speech
