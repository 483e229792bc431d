// The published families of models. To add one, give it a folder here, and a line in family.cpp.
#pragma once

#include <reel/speech/models/head.hpp>
#include <reel/speech/models/settings_json.hpp>

namespace reel::speech {

struct Family {
  /// The encoder, which begins with its front end and so takes the waveform, and the head.
  struct Network {
    std::unique_ptr<AcousticModel> model;
    std::unique_ptr<Head> head;
  };
  /// What suits a model in fine-tuning.
  struct Tuning {
    double lr, lora_lr;
    double join_seconds, most_seconds;
    double least_batch_seconds, most_batch_seconds;
  };

  const char* type;  // config.json's model_type
  /// With its weights on the CPU. Throws for settings that it cannot follow.
  Network (*build)(const PublishedSettings& settings, Device device);
  // From its config.json:
  double (*least_weights)(const Json& config);
  Tuning (*tuning)(const Json& config);
};

/// An encoder that can also start from NeMo's normalised log-mel bands, which a runtime may compute
/// itself.
class NemoEncoder : public AcousticModel {
 public:
  virtual int64_t bands() const = 0;
  /// From [batch, time, bands] and each sample's frames, to the outputs and theirs.
  virtual std::pair<Tensor, Tensor> from_mels(const Tensor& mels, const Tensor& frames) const = 0;
};

/// Null if there is none of that type.
const Family* find_family(const std::string& type);
/// Throws if there is none.
const Family& family_of(const PublishedSettings& settings);
/// Null for one of our own models, or wav2vec2.
inline const PublishedSettings* published(const RecognizerSettings& settings) {
  return std::get_if<PublishedSettings>(&settings.model);
}

/// The object in one of its files; an empty one if there is no such file.
Json file_of(const PublishedSettings& settings, const std::string& name);
/// What its front end's settings are, in whichever file.
Json front_end_of(const PublishedSettings& settings);
/// Throws, naming the key, unless the object lacks it or has that value.
void expect(const Json& object, const char* key, const Json& value);
/// Throws unless each whole number among its fields is from 1 to a million.
template <class Settings>
void check_sizes(Settings settings) {
  settings.fields([](const char* key, auto value) {
    if constexpr (std::same_as<decltype(value), int>) {
      if (value < 1 || value > 1'000'000) fail("\"", key, "\" is ", value);
    }
  });
}
/// Gives its tokenizer those tokens, after the model's `vocab_size`, which grows.
void add_tokens(PublishedSettings& settings, const std::vector<std::string>& tokens,
                bool are_special);

/// From a Hugging Face folder, which may be one that `save_published` wrote.
Recognizer load_published(const std::filesystem::path& folder, const std::string& type,
                          Device device);
/// All but model.json.
void save_published(const Recognizer& recognizer, const PublishedSettings& settings,
                    const std::filesystem::path& folder);
/// The one file of its weights, or their shards.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder);

}  // namespace reel::speech
