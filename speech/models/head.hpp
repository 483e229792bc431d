// The part of a recogniser that turns its encoder's outputs into a loss, and into labels.
#pragma once

#include <reel/speech/recognizer.hpp>

namespace reel::speech {

/// What a search has found in one clip.
struct Hearing {
  std::vector<Emission> emissions{};
  /// It began to repeat itself, or ran out of room. A shorter clip may do better.
  bool has_derailed = false;
  /// It wrote text, but that was taken to be invented.
  bool was_dropped = false;
};

/// A batch for a search.
struct Encoded {
  Tensor outputs;  // [batch, time, width]
  std::vector<int64_t> frames;
  /// For each sample, the language of its recording so far, which a search may set.
  std::vector<std::string*> languages;
};

class Head {
 public:
  Head() = default;
  Head(const Head&) = delete;
  Head& operator=(const Head&) = delete;
  virtual ~Head() = default;

  /// As `Recognizer::loss`.
  virtual Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
                      const Tensor& target_lengths) const = 0;
  /// By default that of CTC.
  virtual std::vector<Hearing> search(const Encoded& batch, const Alphabet& alphabet,
                                      const SearchOptions& options) const;
  /// Throws for options that it cannot follow. By default it only warns of a language.
  virtual void check(const SearchOptions& options, const Alphabet& alphabet) const;

  virtual bool has_ctc() const { return true; }
  /// [..., classes], with the blank first.
  virtual Tensor ctc_logits(const Tensor& outputs) const;
  /// Its transducer, if it has one, and what that takes of the encoder's outputs.
  virtual const TransducerSearch* transducer() const { return nullptr; }
  virtual Tensor joiner_inputs(const Tensor& outputs) const { return outputs; }
  /// The most labels that so many output frames can hold.
  virtual int64_t most_labels(int64_t frames) const { return frames; }

  virtual void visit(nn::Visitor& v) = 0;
  /// Class i of a new alphabet was class `sources[i]` of the old one, or is new if that is -1.
  virtual void set_classes(AcousticModel& model, const std::vector<int64_t>& sources) = 0;
  /// The weights that must learn for new classes to be written.
  virtual std::vector<Parameter> class_weights(AcousticModel& model) = 0;

  /// For a head that is told the language: the one that `loss` is to learn. If it is new, it starts
  /// from the `nearest`, and the files gain it.
  virtual bool has_languages() const { return false; }
  virtual void learn_language(const std::string& /*code*/, const std::string& /*nearest*/,
                              PublishedSettings& /*settings*/) {}
  virtual void set_tuning(const TuningMode& /*mode*/) {}
};

/// Greedy, unless the options need a beam.
std::vector<Hearing> search_transducer(const TransducerSearch& transducer, const Tensor& encoded,
                                       const std::vector<int64_t>& frames, const Alphabet& alphabet,
                                       const SearchOptions& options);

}  // namespace reel::speech
