#pragma once

#include <filesystem>
#include <functional>
#include <reel/speech/audio.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/features.hpp>
#include <reel/speech/model.hpp>
#include <reel/speech/text.hpp>
#include <reel/speech/transducer.hpp>

namespace reel::speech {

class Head;

struct RecognizerSettings {
  FeatureSettings features{};
  ModelSettings model{};
  Normalization normalization = Normalization::standard;
  /// A published family has its own.
  HeadSettings head{};
};

struct SearchOptions {
  /// The hypotheses that are kept. By default 1, which is greedy, or 8 with hotwords.
  int beam = 0;
  /// For Whisper, a code such as "de". By default it is detected.
  std::string language{};
  Hotwords hotwords{};
};

/// From CTC's logits [time, classes] to labels, such as a `BeamSearch`. An empty one is the model's
/// own search.
using Decoder = std::function<std::vector<int32_t>(const Tensor&)>;

/// All that turns audio into text: a front end, an encoder, a head and an alphabet, as a model
/// folder holds them. It takes recordings of any length. `Transcriber` takes many at once.
class REEL_API Recognizer {
 public:
  /// With random weights, in evaluation mode.
  Recognizer(const RecognizerSettings& settings, Alphabet alphabet, Device device = {});

  /// One of our folders (docs/formats.md), or a Whisper, Parakeet or wav2vec2 from Hugging Face, by
  /// its folder or by its name on the hub.
  static Recognizer load(const std::filesystem::path& name, Device device = {});
  /// Makes the folder if it must, and replaces a model that is in it.
  void save(const std::filesystem::path& folder) const;
  /// Whether the folder has a model's files.
  static bool is_saved_in(const std::filesystem::path& folder);

  /// Whisper and Parakeet TDT have no `logits`, and so take no `Decoder`.
  bool has_logits() const;
  /// Those of CTC, [frames, classes], on the CPU.
  Tensor logits(const AudioSource& audio) const;
  std::string transcribe(const AudioSource& audio, const Decoder& decoder = {}) const;
  /// Times count from the start of the file, not of the stretch.
  std::vector<Word> words(const AudioSource& audio, const Decoder& decoder = {}) const;
  /// Finds the words of a known transcript, which is normalised first, as `align_text` does.
  /// Throws if the text does not belong to the audio: if its `match` is below 0.2.
  std::vector<Word> align(const AudioSource& audio, const std::string& text) const;

  /// Throws for options that its head cannot follow.
  void set_search(SearchOptions options);
  /// What the new alphabet shares with the old keeps its weights. A published family can only
  /// `add_characters`.
  void set_alphabet(Alphabet alphabet);
  void add_characters(const std::vector<std::string>& characters);
  /// The rest of the model keeps its weights. A published family keeps its head.
  void set_head(const HeadSettings& head);
  /// For Whisper: the language that `loss` teaches. A new one starts from the `nearest`.
  void learn_language(const std::string& code, const std::string& nearest);
  void set_normalization(const Normalization& form) { settings_.normalization = form; }

  /// The encoder's outputs for some clips, [batch, time, width] with padding, and each one's
  /// frames.
  std::pair<Tensor, std::vector<int64_t>> encode(
      const std::vector<std::vector<float>>& clips) const;
  /// The sum over a batch, from the `outputs` of `model`. A sample that has no alignment counts as
  /// 0.
  Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const;
  /// The weights of the encoder and of the head.
  void visit(nn::Visitor& v);

  const RecognizerSettings& settings() const { return settings_; }
  const SearchOptions& search() const { return search_; }
  const Alphabet& alphabet() const { return alphabet_; }
  AcousticModel& model() { return *model_; }
  const AcousticModel& model() const { return *model_; }
  Head& head() { return *head_; }
  const Head& head() const { return *head_; }
  Device device() const { return device_; }
  /// That of its matmuls outside training: bfloat16 for a published family on a GPU, or float32.
  DType precision() const;
  /// From one of the encoder's output frames to the next.
  double frame_seconds() const;

 private:
  RecognizerSettings settings_;
  SearchOptions search_;
  Alphabet alphabet_;
  std::shared_ptr<Head> head_;
  std::unique_ptr<AcousticModel> model_;
  std::function<Tensor(const Tensor&, const Tensor&)> compiled_;
  Device device_;
};

}  // namespace reel::speech
