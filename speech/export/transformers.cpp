// A Hugging Face folder. The published families are stored as one already.
#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/speech/export/runtimes.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/state/safetensors.hpp>
#include <reel/state/weights.hpp>

namespace reel::speech {
namespace {

void write_json(const std::filesystem::path& path, const Json& object) {
  write_file(path, json_text(object, 2) + "\n");
}

// The positional convolution's weight is a size for each tap, times a direction.
std::vector<nn::NamedTensor> as_theirs(const Recognizer& recognizer,
                                       const Wav2Vec2Settings& settings) {
  std::vector<nn::NamedTensor> tensors;
  for (const auto& [name, weight] : nn::state_dict(recognizer)) {
    if (name.ends_with("pos_conv_embed.conv.weight")) {
      const std::string stem =
          name.substr(0, name.rfind('.')) + ".parametrizations.weight.original";
      const Tensor size = sqrt(sum(square(weight), {0, 1}, true));
      tensors.insert(tensors.end(),
                     {{stem + "0", size}, {stem + "1", where(size == 0, 1, weight)}});
    } else if (settings.mask_time_prob > 0 || !name.ends_with("masked_spec_embed")) {
      tensors.push_back({name, weight});
    }
  }
  return tensors;
}

void write_tokenizer(const Alphabet& alphabet, const std::filesystem::path& folder) {
  const std::vector<std::string>& tokens = alphabet.tokens();
  const auto unused = [&](std::string name) {
    while (std::ranges::count(tokens, name) > 0) name += name.back();
    return name;
  };
  const std::string pad = unused("<pad>");
  const std::string delimiter = unused("|");
  Json ids{{pad, Alphabet::blank}};
  std::vector<std::string> silent;
  for (int32_t label = 1; label < alphabet.classes(); ++label) {
    std::string token = tokens[label - 1] == " " ? delimiter : tokens[label - 1];
    if (token.empty() || ids.contains(token)) token = message("<unused", label, ">");
    if (alphabet.text_of(label).empty()) silent.push_back(token);
    ids[token] = label;
  }
  write_json(folder / "vocab.json", ids);
  const bool phonemes = alphabet.rules().phonemes;
  Json settings{
      {"tokenizer_class", phonemes ? "Wav2Vec2PhonemeCTCTokenizer" : "Wav2Vec2CTCTokenizer"},
      {"pad_token", pad},
      {"unk_token", "<unk>"},
      {"bos_token", nullptr},
      {"eos_token", nullptr},
      {"additional_special_tokens", silent},
      {"word_delimiter_token", delimiter},
      {"do_lower_case", alphabet.rules().lower_case},
      {"clean_up_tokenization_spaces", false}};
  if (phonemes) settings["do_phonemize"] = false;
  write_json(folder / "tokenizer_config.json", settings);
}

void write_wav2vec2(const Recognizer& recognizer, const Wav2Vec2Settings& settings,
                    const std::filesystem::path& folder) {
  nn::save_safetensors(as_theirs(recognizer, settings), folder / "model.safetensors",
                       {{"format", "pt"}});
  write_tokenizer(recognizer.alphabet(), folder);
  const FeatureSettings& features = recognizer.settings().features;
  write_json(folder / "preprocessor_config.json",
             {{"feature_extractor_type", "Wav2Vec2FeatureExtractor"},
              {"processor_class", "Wav2Vec2Processor"},
              {"feature_size", 1},
              {"padding_value", 0.0},
              {"sampling_rate", features.sample_rate},
              {"do_normalize", features.normalize},
              {"return_attention_mask", settings.feat_extract_norm == "layer"}});
  Json config = fields_of(settings);
  config.update({{"model_type", Wav2Vec2Settings::type},
                 {"architectures", {"Wav2Vec2ForCTC"}},
                 {"vocab_size", recognizer.alphabet().classes()},
                 {"pad_token_id", Alphabet::blank},
                 {"dtype", "float32"}});
  write_json(folder / "config.json", config);
}

}  // namespace

void export_to_transformers(const Recognizer& recognizer, const std::filesystem::path& folder) {
  const auto* wav2vec2 = std::get_if<Wav2Vec2Settings>(&recognizer.settings().model);
  const PublishedSettings* described = published(recognizer.settings());
  if (described == nullptr && (wav2vec2 == nullptr || recognizer.settings().head.is_transducer()))
    fail("transformers has only wav2vec2 with CTC, Whisper and Parakeet; for this model, use onnx");
  make_folder(folder);
  if (described != nullptr) return save_published(recognizer, *described, folder);
  write_wav2vec2(recognizer, *wav2vec2, folder);
}

}  // namespace reel::speech
