#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/models/wav2vec2/vocabulary.hpp>
#include <reel/state/weights.hpp>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;

void read_config(const Json& config, RecognizerSettings& settings) {
  for (const char* key : {"hidden_act", "feat_extract_activation"}) {
    if (value_or<std::string>(config, key, "gelu") != "gelu")
      fail("\"", key, "\" is not gelu, which is all that Reel has for it");
  }
  if (value_or(config, "add_adapter", false) || value_or(config, "adapter_attn_dim", 0) != 0)
    fail("it has adapters, which Reel lacks");
  read_fields(config, settings.model.emplace<Wav2Vec2Settings>(), Fields::foreign);
}

std::vector<nn::NamedTensor> read_weights(const fs::path& folder) {
  std::vector<nn::NamedTensor> tensors;
  for (const fs::path& file : weight_files(folder))
    std::ranges::move(nn::load_safetensors(file), std::back_inserter(tensors));
  return tensors;
}

// It leaves out what only pretraining uses.
std::vector<nn::NamedTensor> as_ours(const std::vector<nn::NamedTensor>& stored,
                                     const Vocabulary& vocabulary) {
  std::vector<nn::NamedTensor> tensors;
  Tensor size;
  Tensor direction;
  for (const auto& [name, tensor] : stored) {
    if (name.ends_with("weight_g") || name.ends_with("weight.original0")) {
      size = tensor.to(DType::float32);
    } else if (name.ends_with("weight_v") || name.ends_with("weight.original1")) {
      direction = tensor.to(DType::float32);
    } else if (name.starts_with("lm_head.")) {
      tensors.push_back({name, vocabulary.in_our_order(tensor)});
    } else if (!name.starts_with("quantizer.") && !name.starts_with("project_")) {
      tensors.push_back({name.starts_with("wav2vec2.") ? name : "wav2vec2." + name, tensor});
    }
  }
  if (size.defined() && direction.rank() == 3)
    tensors.push_back({"wav2vec2.encoder.pos_conv_embed.conv.weight",
                       direction * (size / sqrt(sum(square(direction), {0, 1}, true)))});
  return tensors;
}

}  // namespace

Recognizer load_wav2vec2(const fs::path& folder, Device device) {
  RecognizerSettings settings{.features = {.waveform = true}};
  const Json config = read_json_file(folder / "config.json");
  naming_errors(folder / "config.json", [&] { read_config(config, settings); });
  const Vocabulary vocabulary(folder, config);
  const auto read_features = [&](const Json& object) {
    settings.features.sample_rate =
        value_or(object, "sampling_rate", settings.features.sample_rate);
    settings.features.normalize = value_or(object, "do_normalize", settings.features.normalize);
  };
  with_file(folder / "preprocessor_config.json", read_features);
  with_file(folder / "processor_config.json", [&](const Json& object) {
    read_features(object.value("feature_extractor", Json::object()));
  });

  std::vector<nn::NamedTensor> tensors = as_ours(read_weights(folder), vocabulary);
  const auto has = [&](std::string_view name) {
    return std::ranges::count(tensors, name, &nn::NamedTensor::name) > 0;
  };
  const bool has_head = has("lm_head.weight");
  if (has_head && vocabulary.empty()) fail(folder, ": there is no vocab.json in it");
  if (!has_head)
    logging::warn(folder,
                  ": the model was only pretrained, and writes nothing until it is fine-tuned");
  int64_t stored = 0;
  for (const nn::NamedTensor& each : tensors) stored += each.tensor.numel();
  return naming_errors(folder, [&] {
    const Alphabet alphabet = has_head ? vocabulary.alphabet() : Alphabet::of_tokens({});
    if (has_head) settings.normalization = {vocabulary.form(), language_of(alphabet)};
    check_size(settings, alphabet.classes(), stored);
    Recognizer recognizer(settings, alphabet, device);
    for (const auto& [name, weight] : nn::named_parameters(recognizer.model())) {
      const bool may_lack =
          name.ends_with("masked_spec_embed") || (!has_head && name.starts_with("lm_head."));
      if (may_lack && !has(name)) tensors.push_back({name, weight.value().clone()});
    }
    nn::load_state_dict(recognizer.model(), tensors);
    return recognizer;
  });
}

}  // namespace reel::speech
