#include <cmath>
#include <numbers>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/losses/classification.hpp>
#include <reel/speech/features/mel_front_end.hpp>
#include <reel/speech/models/whisper/search.hpp>

namespace reel::speech {
namespace {

WhisperSettings settings_of(const Json& config) {
  WhisperSettings settings;
  read_fields(config, settings, Fields::foreign);
  check_sizes(settings);
  settings.pad_token_id = value_or(config, "pad_token_id", settings.pad_token_id);
  if (settings.max_source_positions < 50 || settings.max_target_positions < 12)
    fail("its window must have 50 frames or more, and its text 12 positions or more");
  expect(config, "activation_function", "gelu");
  expect(config, "scale_embedding", false);
  expect(config, "tie_word_embeddings", true);
  return settings;
}

class Encoder final : public AcousticModel {
 public:
  Encoder(const WhisperSettings& settings, Device device)
      : settings_(settings),
        mels_(settings.num_mel_bins, MelFrontEnd::window, MelFrontEnd::window, device),
        encoder_(settings) {}

  // What is more than 80 dB below a sample's loudest band is raised to that.
  Tensor operator()(const Tensor& features, const Tensor& lengths) const override {
    constexpr int64_t half = MelFrontEnd::window / 2;
    const Tensor heard = mask_padding(features.squeeze(2), lengths).slice(1, 0, window());
    const Tensor samples = pad(pad(heard, 1, 0, window() - heard.size(1)), 1, half,
                               half - MelFrontEnd::hop, PadMode::reflect);
    const Tensor logarithms = log(maximum(mels_(samples), 1e-10)) / std::numbers::ln10;
    const Tensor x = (maximum(logarithms, amax(logarithms, {1, 2}, true) - 8) + 4) / 4;
    return encoder_(is_training_ ? spec_augment(x, mode_) : x);
  }

  int64_t stride() const override { return 2 * MelFrontEnd::hop; }
  int64_t window() const override { return stride() * settings_.max_source_positions; }
  void visit(nn::Visitor& v) override {
    v("model.encoder", encoder_);
    v.mode(is_training_);
  }

  // The decoder has up to a third as many positions, and each of its layers projects all frames.
  double kept_values(bool recomputes) const override {
    const double width = settings_.d_model, layer = 10 * width + 2.0 * settings_.encoder_ffn_dim;
    const double layers =
        recomputes
            ? 2 * width * (settings_.encoder_layers + settings_.decoder_layers)
            : settings_.encoder_layers * layer + settings_.decoder_layers * (2 * width + layer / 2);
    return (3 * layer + layers) / static_cast<double>(stride());
  }
  void set_tuning(const TuningMode& mode) override {
    mode_ = mode;
    encoder_.recomputes = mode.recomputes;
  }

 private:
  WhisperSettings settings_;
  MelFrontEnd mels_;
  WhisperEncoder encoder_;
  TuningMode mode_;
  bool is_training_ = true;
};

class AttentionHead final : public Head {
 public:
  AttentionHead(const WhisperSettings& settings, const PublishedSettings& described)
      : decoder_(settings),
        tokens_(described, settings.decoder_layers, settings.decoder_attention_heads) {}

  // It learns the opening too, and so to detect the language.
  Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const override {
    const std::vector<int64_t> opening = tokens_.opening(language_);
    const Tensor places = arange(targets.size(1) + 1, targets.device());
    const Tensor counts = target_lengths.unsqueeze(1);
    const Tensor text =
        where(places < counts, pad(targets.to(DType::int64), 1, 0, 1) - 1, tokens_.end);
    const Tensor all = cat(
        {tensor(opening, targets.device()).expand({text.size(0), std::ssize(opening)}), text}, 1);
    const Tensor counted =
        length_mask(where(frames > 0, target_lengths + std::ssize(opening), 0), all.size(1) - 1);
    return losses::linear_cross_entropy(
        decoder_(all.slice(1, 0, -1), outputs), decoder_.embed_tokens.weight, {},
        where(counted, all.slice(1, 1), -100), {.reduction = losses::Reduction::sum});
  }

  std::vector<Hearing> search(const Encoded& batch, const Alphabet& alphabet,
                              const SearchOptions& options) const override {
    return search_whisper(decoder_, tokens_, batch, alphabet, options);
  }

  void check(const SearchOptions& options, const Alphabet& alphabet) const override {
    whisper_prompt(decoder_, tokens_, options.hotwords, alphabet);
    if (options.beam > 1) fail("Whisper is decoded greedily, and takes no beam");
    const std::string& code = options.language;
    if (code.empty() || tokens_.languages.contains(code) || (!has_languages() && code == "en"))
      return;
    std::string codes = has_languages() ? "" : " en";
    for (const auto& [each, id] : tokens_.languages) codes += " " + each;
    fail("this model has no language '", code.substr(0, 40), "'; it has", codes);
  }

  bool has_ctc() const override { return false; }
  int64_t most_labels(int64_t /*frames*/) const override {
    return decoder_.embed_positions.weight.size(0) - 4;
  }

  void visit(nn::Visitor& v) override { v("model.decoder", decoder_); }
  // Its tokens are bytes, which write any text.
  void set_classes(AcousticModel& /*model*/, const std::vector<int64_t>& /*sources*/) override {
    fail("Whisper takes no new tokens");
  }
  std::vector<Parameter> class_weights(AcousticModel& /*model*/) override { return {}; }
  void set_tuning(const TuningMode& mode) override { decoder_.recomputes = mode.recomputes; }

  bool has_languages() const override { return !tokens_.languages.empty(); }

  // A new token lies halfway between the nearest language and the mean of all, so that the decoder
  // can tell it from the nearest even while the embeddings are frozen.
  void learn_language(const std::string& code, const std::string& nearest,
                      PublishedSettings& described) override {
    if (code.size() < 2 || code.size() > 3 ||
        code.find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string::npos)
      fail("a language's code has two or three small letters, unlike '", code.substr(0, 40), "'");
    language_ = tokens_.presumed_language = code;
    Json generation = file_of(described, "generation_config.json");
    generation.update({{"language", "<|" + code + "|>"}, {"task", "transcribe"}});
    described.files["generation_config.json"] = json_text(generation, 2);
    if (tokens_.languages.contains(code)) return;
    if (!tokens_.languages.contains(nearest)) fail("this model has no language '", nearest, "'");
    const NoGrad unrecorded;
    Parameter& table = decoder_.embed_tokens.weight;
    Tensor row = table.value()[tokens_.languages.at(nearest)] / 2;
    for (const auto& [each, id] : tokens_.languages)
      row += table.value()[id] / 2 / std::ssize(tokens_.languages);
    tokens_.languages[code] = table.size(0);
    if (generation.value("lang_to_id", Json()).is_object())
      generation["lang_to_id"]["<|" + code + "|>"] = table.size(0);
    described.files["generation_config.json"] = json_text(generation, 2);
    add_tokens(described, {"<|" + code + "|>"}, true);
    table = Parameter(cat({table, row.unsqueeze(0)}));
  }

 private:
  WhisperDecoder decoder_;
  WhisperTokens tokens_;
  std::string language_ = !has_languages() || tokens_.languages.contains("en")
                              ? "en"
                              : tokens_.languages.begin()->first;
};

Family::Network build(const PublishedSettings& described, Device device) {
  const Json front = front_end_of(described);
  const WhisperSettings settings = settings_of(file_of(described, "config.json"));
  expect(front, "feature_size", settings.num_mel_bins);
  expect(front, "sampling_rate", MelFrontEnd::rate);
  expect(front, "hop_length", MelFrontEnd::hop);
  expect(front, "n_fft", MelFrontEnd::window);
  return {std::make_unique<Encoder>(settings, device),
          std::make_unique<AttentionHead>(settings, described)};
}

double least_weights(const Json& config) {
  const WhisperSettings s = settings_of(config);
  const double width = s.d_model;
  return width * (s.encoder_layers * (4 * width + 2.0 * s.encoder_ffn_dim) +
                  s.decoder_layers * (8 * width + 2.0 * s.decoder_ffn_dim) + 3.0 * s.num_mel_bins +
                  s.vocab_size + s.max_source_positions + s.max_target_positions);
}

// Each sample costs a whole window, so short utterances are joined.
Family::Tuning tuning(const Json& config) {
  const WhisperSettings settings = settings_of(config);
  const double narrowness = std::min(384.0 / settings.d_model, 1.0);
  const double window = settings.max_source_positions / 50.0;
  return {.lr = 1e-4 * narrowness * narrowness,
          .lora_lr = 1e-3 * narrowness,
          .join_seconds = window,
          .most_seconds = window,
          .least_batch_seconds = 4 * window,
          .most_batch_seconds = 16 * window};
}

}  // namespace

extern const Family whisper_family{"whisper", build, least_weights, tuning};

}  // namespace reel::speech
