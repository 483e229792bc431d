#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/speech/features/mel_front_end.hpp>
#include <reel/speech/models/parakeet/heads.hpp>
#include <reel/speech/parakeet.hpp>

namespace reel::speech {
namespace {

ParakeetSettings settings_of(const Json& config) {
  const Json& encoder = member(config, "encoder_config");
  ParakeetSettings settings{.fixed_statistics = true};
  read_fields(encoder, settings, Fields::foreign);
  check_sizes(settings);
  expect(encoder, "hidden_act", "silu");
  expect(encoder, "num_key_value_heads", settings.num_attention_heads);
  expect(encoder, "subsampling_conv_kernel_size", 3);
  expect(encoder, "subsampling_conv_stride", 2);
  return settings;
}

class Encoder final : public NemoEncoder {
 public:
  Encoder(const ParakeetSettings& settings, const Json& front, Device device)
      : settings_(settings),
        emphasis_(value_or(front, "preemphasis", 0.97)),
        mels_(settings.num_mel_bins, 512, MelFrontEnd::window - 1, device),
        encoder_(settings) {}

  Tensor operator()(const Tensor& features, const Tensor& lengths) const override {
    const Tensor frames = floor_divide(lengths, MelFrontEnd::hop);
    const Tensor x = normalized_mels(features.squeeze(2), lengths, frames);
    return encoder_(is_training_ ? spec_augment(x, mode_) : x, frames);
  }

  int64_t bands() const override { return settings_.num_mel_bins; }
  std::pair<Tensor, Tensor> from_mels(const Tensor& mels, const Tensor& frames) const override {
    return {encoder_(mels, frames), encoder_.subsampling.output_lengths(frames)};
  }

  int64_t stride() const override { return MelFrontEnd::hop * settings_.subsampling_factor; }
  int64_t reach() const override { return MelFrontEnd::hop; }
  void visit(nn::Visitor& v) override {
    v("encoder", encoder_);
    v.mode(is_training_);
  }

  double kept_values(bool recomputes) const override {
    const double layer = 26.0 * settings_.hidden_size + 5.0 * settings_.intermediate_size +
                         1200.0 * settings_.num_attention_heads;
    const double front = 0.5 * settings_.subsampling_factor * settings_.num_mel_bins *
                         settings_.subsampling_conv_channels;
    const double layers =
        settings_.num_hidden_layers * (recomputes ? 2.0 * settings_.hidden_size : layer);
    return (2 * front + 2 * layer + layers) / static_cast<double>(stride());
  }
  void set_tuning(const TuningMode& mode) override {
    mode_ = mode;
    encoder_.recomputes = mode.recomputes;
  }

 private:
  // Each band has a mean of 0 and a deviation of 1 over each sample's own frames.
  Tensor normalized_mels(const Tensor& samples, const Tensor& lengths, const Tensor& frames) const {
    constexpr int64_t half = MelFrontEnd::window / 2;
    const Tensor emphasized =
        mask_padding(samples - emphasis_ * pad(samples.slice(1, 0, -1), 1, 1, 0), lengths);
    const Tensor x = log(mels_(pad(emphasized, 1, half, half - MelFrontEnd::hop)) + 0x1p-24);
    const Tensor count = frames.reshape({-1, 1, 1});
    const Tensor centred =
        mask_padding(x - sum(mask_padding(x, frames), 1, true) / maximum(count, 1), frames);
    return centred / (sqrt(sum(square(centred), 1, true) / maximum(count - 1, 1)) + 1e-5);
  }

  ParakeetSettings settings_;
  double emphasis_;
  MelFrontEnd mels_;
  ParakeetEncoder encoder_;
  TuningMode mode_;
  bool is_training_ = true;
};

template <auto make_head>
Family::Network build(const PublishedSettings& described, Device device) {
  const Json config = file_of(described, "config.json");
  const Json front = front_end_of(described);
  const ParakeetSettings settings = settings_of(config);
  expect(front, "feature_size", settings.num_mel_bins);
  expect(front, "sampling_rate", MelFrontEnd::rate);
  expect(front, "hop_length", MelFrontEnd::hop);
  expect(front, "win_length", MelFrontEnd::window);
  expect(front, "n_fft", 512);
  return {std::make_unique<Encoder>(settings, front, device),
          make_head(config, settings.hidden_size)};
}

double least_weights(const Json& config) {
  const ParakeetSettings s = settings_of(config);
  const double width = s.hidden_size, channels = s.subsampling_conv_channels;
  const double joined = value_or(config, "decoder_hidden_size", 0);
  return width * s.num_hidden_layers *
             (8 * width + 4.0 * s.intermediate_size + s.conv_kernel_size) +
         channels * (channels + width * s.num_mel_bins / s.subsampling_factor) +
         (joined > 0 ? joined : width) * value_or(config, "vocab_size", 0) +
         8 * joined * joined * value_or(config, "num_decoder_layers", 2);
}

Family::Tuning tuning(const Json& /*config*/) {
  return {.lr = 5e-5,
          .lora_lr = 3e-4,
          .join_seconds = 0,
          .most_seconds = 40,
          .least_batch_seconds = 30,
          .most_batch_seconds = 240};
}

}  // namespace

extern const Family parakeet_ctc_family{"parakeet_ctc", build<make_parakeet_ctc_head>,
                                        least_weights, tuning};
extern const Family parakeet_tdt_family{"parakeet_tdt", build<make_parakeet_tdt_head>,
                                        least_weights, tuning};

}  // namespace reel::speech
