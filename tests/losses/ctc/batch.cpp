#include "batch.hpp"

#include <algorithm>

#include "support/entries.hpp"

namespace test {

CtcSample random_sample(int64_t frames, int64_t classes, int64_t labels, uint64_t seed,
                        int64_t blank) {
  Random random(seed);
  CtcSample sample{Values(frames * classes), classes, std::vector<int64_t>(labels), blank};
  for (double& score : sample.scores) score = static_cast<float>(random.normal());
  for (int64_t& label : sample.labels) label = (blank + random.integer(1, classes)) % classes;
  return sample;
}

CtcInputs CtcInputs::of(const std::vector<CtcSample>& samples, DType type) {
  const int64_t count = std::ssize(samples);
  const int64_t classes = samples[0].classes;
  std::vector<int64_t> frames;
  std::vector<int64_t> lengths;
  for (const CtcSample& sample : samples) {
    frames.push_back(sample.frames());
    lengths.push_back(std::ssize(sample.labels));
  }
  const int64_t most_frames = std::ranges::max(frames);
  const int64_t most_labels = std::ranges::max(lengths);
  Values scores(most_frames * count * classes, not_a_number);
  std::vector<int64_t> targets(count * most_labels, -100);
  for (int64_t n = 0; n < count; ++n) {
    for (int64_t t = 0; t < frames[n]; ++t) {
      std::copy_n(&samples[n].scores[t * classes], classes, &scores[(t * count + n) * classes]);
    }
    std::ranges::copy(samples[n].labels, targets.begin() + n * most_labels);
  }
  return {make(scores, {most_frames, count, classes}, type),
          tensor(targets, {count, most_labels}, device()), integers(frames), integers(lengths),
          samples[0].blank};
}

Tensor CtcInputs::loss(const Tensor& x, bool from_logits, losses::CtcOptions options) const {
  options.blank = blank;
  return (from_logits ? losses::ctc_from_logits : losses::ctc)(x, targets, input_lengths,
                                                               target_lengths, options);
}

CtcInputs::Outcome CtcInputs::run(bool from_logits, losses::CtcOptions options) const {
  options.reduction = losses::Reduction::none;
  Tape tape;
  const Tensor x = tape.watch(scores);
  const Tensor nll = loss(x, from_logits, options);
  const Tensor gradient = tape.backward(sum(nll))[x];
  return {values_of(nll), gradient};
}

void for_each_route(const std::function<void(losses::CtcOptions)>& check) {
  for (const std::string route :
       {"fused", "checkpoints", "composed recursions", "composed gradient", "composed"}) {
    INFO(route);
    const Without<call::CtcRecursions> recursions(route == "composed recursions" ||
                                                  route == "composed");
    const Without<call::CtcGradient> gradient(route == "composed gradient" || route == "composed");
    check({.memory_budget = route == "checkpoints" ? 1 : 0});
  }
}

}  // namespace test
