// The head of a recogniser, which turns its encoder's outputs into a loss and into labels.
#pragma once

#include <reel/losses/transducer.hpp>
#include <reel/nn/layers.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/hotwords.hpp>

namespace reel::speech {

struct HeadSettings {
  /// "ctc", "rnnt" or "tdt". The other fields are for the last two, which are transducers.
  std::string type = "ctc";
  int width = 128;  // of the joiner
  double dropout = 0.1;
  /// A transducer learns CTC beside its own loss, with this share of the whole. That steadies the
  /// start of training, and gives it logits for aligning and for language models.
  double ctc_weight = 0.3;
  /// For TDT, as in `losses::TransducerOptions`.
  std::vector<int> durations{0, 1, 2, 3, 4};
  double sigma = 0.05;

  bool is_transducer() const { return type != "ctc"; }
  void fields(auto field) {
    field("type", type);
    field("width", width);
    field("dropout", dropout);
    field("ctc_weight", ctc_weight);
    field("durations", durations);
    field("sigma", sigma);
  }
};

/// The searches of any transducer. `encoded` is [batch, time, width], `frames` is [batch], and the
/// blank is class 0.
struct REEL_API TransducerSearch {
  /// A search moves on after so many labels at one frame.
  static constexpr int most_labels_at_frame = 10;

  TransducerSearch(int64_t class_count, losses::TransducerOptions chosen)
      : classes(class_count), options(std::move(chosen)) {}
  virtual ~TransducerSearch() = default;

  /// The predictor's state before any label, [1, size]. It begins with the joiner's input.
  virtual Tensor start() const = 0;
  /// Its states [batch, size] after one more label each.
  virtual Tensor advance(const Tensor& states, const Tensor& labels) const = 0;
  /// The logits of the classes, and then of TDT's durations.
  virtual Tensor join(const Tensor& encoded, const Tensor& predicted) const = 0;
  virtual int64_t width() const = 0;

  /// Each sample's best step, again and again. It waits for a GPU only once in many steps.
  std::vector<std::vector<Emission>> greedy(const Tensor& encoded, const Tensor& frames) const;
  /// Each sample's likeliest labels, summed over their alignments, among `kept` at each frame.
  /// Hotwords need the `alphabet`.
  std::vector<std::vector<Emission>> beam(const Tensor& encoded, const Tensor& frames, int kept,
                                          const Hotwords& hotwords = Hotwords(),
                                          const Alphabet* alphabet = nullptr) const;

  int64_t classes;
  losses::TransducerOptions options;

 protected:
  TransducerSearch(TransducerSearch&&) = default;
  TransducerSearch& operator=(TransducerSearch&&) = default;
};

/// A predictor and a joiner. The predictor sees the last two labels (Ghodsi and others, 2020), and
/// how often the last has been repeated, without which RNN-T cannot write a label three times.
struct REEL_API Transducer : TransducerSearch {
  /// With random weights. Throws for a setting out of range.
  Transducer(int64_t classes, const HeadSettings& settings);

  /// From integers of one shape to that shape with the width after it. After "abbb", `repeats`
  /// is 2.
  Tensor predict(const Tensor& before, const Tensor& last, const Tensor& repeats) const;
  Tensor start() const override;
  Tensor advance(const Tensor& states, const Tensor& labels) const override;
  Tensor join(const Tensor& encoded, const Tensor& predicted) const override;
  int64_t width() const override { return joiner.weight.size(1); }

  /// The sum over the batch, in which a sample that has no alignment counts as 0.
  Tensor loss(const Tensor& encoded, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const;

  void visit(nn::Visitor& v);

  nn::Embedding embedding, runs;
  nn::Linear predictor, joiner;
  nn::Dropout dropout;
};

}  // namespace reel::speech
