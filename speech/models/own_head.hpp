#pragma once

#include <reel/speech/models/head.hpp>

namespace reel::speech {

/// The head of an encoder that ends in CTC's logits, with a transducer beside it if the settings
/// ask.
class OwnHead final : public Head {
 public:
  OwnHead(int64_t classes, HeadSettings settings, Device device);

  /// The rows that the encoder's last layer must have.
  int64_t inputs() const { return classes_ + (transducer_ ? settings_.width : 0); }
  /// Takes over the weights that it can from another head, and fits the encoder's last layer.
  void succeed(OwnHead& old, AcousticModel& model);

  Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const override;
  std::vector<Hearing> search(const Encoded& batch, const Alphabet& alphabet,
                              const SearchOptions& options) const override;
  Tensor ctc_logits(const Tensor& outputs) const override { return outputs.slice(-1, 0, classes_); }
  const TransducerSearch* transducer() const override { return transducer_.get(); }
  Tensor joiner_inputs(const Tensor& outputs) const override { return outputs.slice(2, classes_); }
  void visit(nn::Visitor& v) override { v("transducer", transducer_); }
  void set_classes(AcousticModel& model, const std::vector<int64_t>& sources) override;
  std::vector<Parameter> class_weights(AcousticModel& model) override;

 private:
  int64_t classes_;
  HeadSettings settings_;
  std::unique_ptr<Transducer> transducer_;
};

}  // namespace reel::speech
