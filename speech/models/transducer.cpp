#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/speech/transducer.hpp>

namespace reel::speech {
namespace {

constexpr int64_t counted_repeats = 8;  // and then the count starts again

losses::TransducerOptions checked_options(const HeadSettings& s) {
  if (s.type != "rnnt" && s.type != "tdt")
    fail("there is no head '", s.type.substr(0, 40), "': use ctc, rnnt or tdt");
  if (s.width < 1 || s.width > 2048 || !(s.dropout >= 0 && s.dropout < 1) ||
      !(s.ctc_weight > 0 && s.ctc_weight < 1))
    fail(
        "a transducer's width must be from 1 to 2048, its dropout in [0, 1), and its ctc_weight in "
        "(0, 1)");
  losses::TransducerOptions options{.zero_infinity = true, .reduction = losses::Reduction::sum};
  if (s.type == "rnnt") return options;
  const bool ascends =
      std::ranges::adjacent_find(s.durations, std::ranges::greater_equal()) == s.durations.end();
  if (s.durations.size() > 10 || !ascends || std::ranges::count(s.durations, 1) == 0 ||
      s.durations[0] < 0 || !(s.sigma >= 0))
    fail(
        "TDT takes up to 10 durations that ascend from 0 or more and include 1, and a sigma of 0 "
        "or more");
  options.durations.assign(s.durations.begin(), s.durations.end());
  options.sigma = s.sigma;
  return options;
}

}  // namespace

Transducer::Transducer(int64_t classes, const HeadSettings& settings)
    : TransducerSearch(classes, checked_options(settings)),
      embedding(classes, settings.width),
      runs(counted_repeats, settings.width),
      predictor(int64_t{3} * settings.width, settings.width),
      joiner(settings.width, classes + std::ssize(options.durations)),
      dropout{settings.dropout} {}

Tensor Transducer::predict(const Tensor& before, const Tensor& last, const Tensor& repeats) const {
  return predictor(
      dropout(cat({embedding(before), embedding(last), runs(repeats % counted_repeats)}, -1)));
}

// A state ends with the last label and its repeats.
Tensor Transducer::start() const {
  const Tensor none = zeros({1}, {DType::int64, joiner.weight.device()});
  return pad(predict(none, none, none), 1, 0, 2);
}

Tensor Transducer::advance(const Tensor& states, const Tensor& labels) const {
  const std::vector<Tensor> history = unbind(states.slice(1, width()).to(DType::int64), 1);
  const Tensor repeats = where(labels == history[0], history[1] + 1, 0);
  return cat({predict(history[0], labels, repeats), stack({labels, repeats}, 1).to(states.dtype())},
             1);
}

Tensor Transducer::join(const Tensor& encoded, const Tensor& predicted) const {
  return joiner(tanh(encoded + predicted));
}

Tensor Transducer::loss(const Tensor& encoded, const Tensor& frames, const Tensor& targets,
                        const Tensor& target_lengths) const {
  const Tensor history = pad(mask_padding(targets, target_lengths), 1, 2, 0);
  const Tensor before = history.slice(1, 0, -1);
  const Tensor last = history.slice(1, 1);
  const Tensor places = arange(last.size(1), last.device());
  const Tensor repeats = places - cummax(where(last == before, 0, places), 1).values;
  return losses::transducer_from_joiner(encoded, predict(before, last, repeats), joiner.weight,
                                        joiner.bias, targets, frames, target_lengths, options);
}

void Transducer::visit(nn::Visitor& v) {
  v("embedding", embedding);
  v("runs", runs);
  v("predictor", predictor);
  v("joiner", joiner);
  dropout.visit(v);
}

}  // namespace reel::speech
