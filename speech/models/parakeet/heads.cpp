#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/losses/ctc.hpp>
#include <reel/nn/recurrent.hpp>
#include <reel/nn/spatial.hpp>
#include <reel/speech/models/parakeet/heads.hpp>

namespace reel::speech {
namespace {

int64_t blank_of(const Json& config, const char* key) {
  const int blank = value_or(config, key, -1);
  if (blank < 0 || blank >= value_or(config, "vocab_size", 0))
    fail("\"", key, "\" is not one of its tokens");
  return blank;
}

// From the tokenizer's order to the alphabet's.
Tensor with_blank_first(const Tensor& logits, int64_t blank) {
  const Tensor own = logits.slice(-1, blank, blank + 1);
  return cat({own, logits.slice(-1, 0, blank), own - 1e4, logits.slice(-1, blank + 1)}, -1);
}

Tensor tokens_of(const Tensor& labels) { return maximum(labels - 1, 0); }

// Adds rows after the first `tokens`. They are the mean of those, so that each new token starts out
// about as likely as a usual wrong one.
void add_rows(Parameter& weight, int64_t tokens, int64_t count) {
  const NoGrad unrecorded;
  const Tensor old = weight.value().slice(0, 0, tokens);
  const Tensor fresh = mean(old, 0, true).expand(old.shape().with(0, count));
  weight = Parameter(cat({old, fresh, weight.value().slice(0, tokens)}));
}

class CtcHead final : public Head {
 public:
  CtcHead(const Json& config, int64_t width)
      : blank_(blank_of(config, "pad_token_id")),
        layer_(width, value_or(config, "vocab_size", 0), 1) {}

  Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const override {
    return losses::linear_ctc(
        outputs.transpose(0, 1), weight(), layer_.bias, tokens_of(targets), frames, target_lengths,
        {.blank = blank_, .zero_infinity = true, .reduction = losses::Reduction::sum});
  }
  Tensor ctc_logits(const Tensor& outputs) const override {
    return with_blank_first(linear(outputs, weight(), layer_.bias), blank_);
  }

  void visit(nn::Visitor& v) override { v("ctc_head", layer_); }
  void set_classes(AcousticModel& /*model*/, const std::vector<int64_t>& sources) override {
    const int64_t tokens = layer_.weight.size(0);
    for (Parameter* each : {&layer_.weight, &layer_.bias})
      add_rows(*each, tokens, std::ssize(sources) - 1 - tokens);
  }
  std::vector<Parameter> class_weights(AcousticModel& /*model*/) override {
    return nn::parameters(layer_);
  }

 private:
  Tensor weight() const { return layer_.weight.value().squeeze(2); }

  int64_t blank_;
  nn::Conv1d layer_;
};

losses::TransducerOptions tdt_options(const Json& config) {
  expect(config, "hidden_act", "relu");
  const std::vector<int> durations = value_or(config, "durations", std::vector{0, 1, 2, 3, 4});
  if (durations.empty() || std::ranges::min(durations) < 0) fail("\"durations\" must be 0 or more");
  return {.blank = blank_of(config, "blank_token_id"),
          .zero_infinity = true,
          .reduction = losses::Reduction::sum,
          .durations = {durations.begin(), durations.end()},
          .activation = losses::JoinerActivation::relu};
}

// The predictor is an LSTM, whose first input is the blank. A state has its output, h and c.
class TdtHead final : public Head, TransducerSearch {
 public:
  TdtHead(const Json& config, int64_t inputs, int64_t width)
      : TransducerSearch(value_or(config, "vocab_size", 0) + 1, tdt_options(config)),
        encoder_projector_(inputs, width),
        decoder_projector_(width, width),
        joiner_(width, classes - 1 + std::ssize(options.durations)),
        embedding_(classes - 1, width),
        lstm_(width, width, {.layers = value_or(config, "num_decoder_layers", 2)}) {}

  Tensor loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
              const Tensor& target_lengths) const override {
    const Tensor tokens = mask_padding(tokens_of(targets), target_lengths);
    const Tensor predicted =
        decoder_projector_(lstm_(embedding_(pad(tokens, 1, 1, 0, options.blank))).output);
    return losses::transducer_from_joiner(encoder_projector_(outputs), predicted, joiner_.weight,
                                          joiner_.bias, tokens, frames, target_lengths, options);
  }
  std::vector<Hearing> search(const Encoded& batch, const Alphabet& alphabet,
                              const SearchOptions& chosen) const override {
    return search_transducer(*this, joiner_inputs(batch.outputs), batch.frames, alphabet, chosen);
  }
  bool has_ctc() const override { return false; }
  const TransducerSearch* transducer() const override { return this; }
  Tensor joiner_inputs(const Tensor& outputs) const override { return encoder_projector_(outputs); }
  int64_t most_labels(int64_t frames) const override { return 4 * frames; }

  void visit(nn::Visitor& v) override {
    v("encoder_projector", encoder_projector_);
    v("decoder.embedding", embedding_);
    v("decoder.lstm", lstm_);
    v("decoder.decoder_projector", decoder_projector_);
    v("joint.head", joiner_);
  }
  void set_classes(AcousticModel& /*model*/, const std::vector<int64_t>& sources) override {
    for (Parameter* each : {&embedding_.weight, &joiner_.weight, &joiner_.bias})
      add_rows(*each, classes - 1, std::ssize(sources) - classes);
    classes = std::ssize(sources);
  }
  std::vector<Parameter> class_weights(AcousticModel& /*model*/) override {
    return nn::parameters(*this);
  }

 private:
  Tensor step(const Tensor& tokens, const RecurrentState& before) const {
    const auto [output, after] = lstm_(embedding_(tokens).unsqueeze(1), {}, before);
    const auto flat = [](const Tensor& x) {
      return x.transpose(0, 1).flatten(1).to(DType::float32);
    };
    return cat(
        {decoder_projector_(output.squeeze(1)).to(DType::float32), flat(after.h), flat(after.c)},
        1);
  }
  Tensor start() const override {
    return step(tensor({options.blank}, joiner_.weight.device()), {});
  }
  Tensor advance(const Tensor& states, const Tensor& labels) const override {
    const Tensor both =
        states.slice(1, width()).unflatten(1, {2, std::ssize(lstm_.layers), width()}).movedim(0, 2);
    return step(tokens_of(labels), {both[0], both[1]});
  }
  Tensor join(const Tensor& encoded, const Tensor& predicted) const override {
    return with_blank_first(joiner_(relu(encoded + predicted)), options.blank);
  }
  int64_t width() const override { return joiner_.weight.size(1); }

  nn::Linear encoder_projector_, decoder_projector_, joiner_;
  nn::Embedding embedding_;
  nn::LSTM lstm_;
};

}  // namespace

std::unique_ptr<Head> make_parakeet_ctc_head(const Json& config, int64_t width) {
  return std::make_unique<CtcHead>(config, width);
}

std::unique_ptr<Head> make_parakeet_tdt_head(const Json& config, int64_t width) {
  return std::make_unique<TdtHead>(config, width, value_or(config, "decoder_hidden_size", 640));
}

}  // namespace reel::speech
