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

struct RecognizerSettings {
  FeatureSettings features{};
  ModelSettings model{};
  Normalization normalization = Normalization::standard;
  HeadSettings head{};
};

/// From logits [time, classes] to labels, such as a `BeamSearch`. An empty one is greedy, or for a
/// transducer its own search.
using Decoder = std::function<std::vector<int32_t>(const Tensor&)>;

/// All that turns audio into text: what a model folder holds. It takes one recording at a time, so
/// no result depends on another. One of more than 36 s is heard in overlapping windows.
class REEL_API Recognizer {
 public:
  /// With random weights, in evaluation mode.
  Recognizer(const RecognizerSettings& settings, Alphabet alphabet, Device device = {});

  /// One of our folders (docs/formats.md), or a wav2vec2 folder from Hugging Face.
  static Recognizer load(const std::filesystem::path& folder, Device device = {});
  /// Makes the folder if it must, and replaces a model that is in it.
  void save(const std::filesystem::path& folder) const;
  /// Whether the folder has a model's files.
  static bool is_saved_in(const std::filesystem::path& folder);

  /// Those of CTC, [frames, classes], on the CPU.
  Tensor logits(const AudioSource& audio) const;
  std::string transcribe(const AudioSource& audio, const Decoder& decoder = {}) const;
  /// Times count from the start of the file, not of the stretch.
  std::vector<Word> words(const AudioSource& audio, const Decoder& decoder = {}) const;
  /// Finds the words of a known transcript, which is normalised first, as `align_text` does.
  /// Throws if the text does not belong to the audio: if its `match` is below 0.2.
  std::vector<Word> align(const AudioSource& audio, const std::string& text) const;

  /// What the new alphabet shares with the old keeps its weights.
  void set_alphabet(Alphabet alphabet);
  /// The rest of the model keeps its weights.
  void set_head(const HeadSettings& head);
  /// The hypotheses that a transducer's search keeps. 1 is greedy.
  void set_beam(int width) { beam_ = width; }
  void set_normalization(const Normalization& form) { settings_.normalization = form; }

  /// The sum over a batch, from the `outputs` of `model`. A sample that has no alignment counts as
  /// 0.
  Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const;
  /// The weights of the model, and of a transducer.
  void visit(nn::Visitor& v);

  const RecognizerSettings& settings() const { return settings_; }
  const Alphabet& alphabet() const { return alphabet_; }
  AcousticModel& model() { return *model_; }
  const AcousticModel& model() const { return *model_; }
  Device device() const { return device_; }
  /// From one frame of logits to the next.
  double frame_seconds() const;

 private:
  Tensor hear(const std::vector<float>& samples) const;
  Tensor outputs(const AudioSource& audio) const;
  std::vector<Emission> search(const AudioSource& audio) const;

  RecognizerSettings settings_;
  Alphabet alphabet_;
  std::optional<Transducer> transducer_;
  std::unique_ptr<AcousticModel> model_;
  int beam_ = 1;
  std::function<Tensor(const Tensor&, const Tensor&)> compiled_;
  Device device_;
};

}  // namespace reel::speech
