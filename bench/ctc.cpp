// The `ctc-*` rows of peer/workloads.py, from logits to their gradient; and an hour of speech.
#include <cmath>
#include <reel/reel.hpp>

#include "bench.hpp"

namespace bench {

using namespace reel;

namespace {

struct Size {
  int64_t frames, batch, classes, longest;
};

struct Problem {
  Tensor logits, targets, input_lengths, target_lengths;
};

// Target lengths are evenly spread from half of the longest up to it.
Problem make_problem(Size size, Device device) {
  Random random(0);
  std::vector<int64_t> labels(size.batch * size.longest);
  for (int64_t& label : labels) label = random.integer(1, size.classes);
  std::vector<int64_t> lengths(size.batch, size.longest);
  const int64_t shortest = size.longest / 2;
  for (int64_t n = 0; n + 1 < size.batch; ++n) {
    lengths[n] = shortest + (size.longest - shortest) * n / (size.batch - 1);
  }
  return {randn({size.frames, size.batch, size.classes}, {.device = device}),
          tensor(labels, {size.batch, size.longest}, device),
          full({size.batch}, size.frames, {DType::int64, device}), tensor(lengths, device)};
}

auto loss_and_gradient(Size size) {
  return [size](Device device) -> Unit {
    return [p = make_problem(size, device)] {
      Tape tape;
      const Tensor logits = tape.watch(p.logits);
      tape.backward(losses::ctc_from_logits(logits, p.targets, p.input_lengths, p.target_lengths,
                                            {.reduction = losses::Reduction::sum}));
    };
  };
}

auto from_linear(Size size, int64_t width) {
  return [size, width](Device device) -> Unit {
    const Problem p = make_problem({size.frames, size.batch, width, size.longest}, device);
    const Tensor weight = randn({size.classes, width}, {.device = device}) / std::sqrt(width);
    const Tensor targets = (p.targets * 7 + arange(size.longest, device)) % (size.classes - 1) + 1;
    return [p, weight, targets] {
      Tape tape;
      tape.backward(losses::linear_ctc(tape.watch(p.logits), tape.watch(weight), {}, targets,
                                       p.input_lengths, p.target_lengths));
    };
  };
}

auto alignment(Size size) {
  return [size](Device device) -> Unit {
    Problem p = make_problem(size, device);
    p.logits = log_softmax(p.logits);
    return [p] { losses::ctc_align(p.logits, p.targets, p.input_lengths, p.target_lengths); };
  };
}

}  // namespace

std::vector<Workload> ctc_workloads() {
  constexpr Size hour{90'000, 1, 32, 50'000};
  return {{"ctc-char", loss_and_gradient({500, 32, 32, 150})},
          {"ctc-bpe", loss_and_gradient({400, 32, 1024, 80})},
          {"ctc-wide", loss_and_gradient({250, 32, 5000, 40})},
          {"ctc-long", loss_and_gradient({8000, 4, 32, 2000})},
          {"align-char", alignment({500, 32, 32, 150})},
          {"ctc-hour", loss_and_gradient(hour), true},
          {"linear-ctc-hour", from_linear({90'000, 1, 5000, 50'000}, 512), true},
          {"align-hour", alignment(hour), true}};
}

}  // namespace bench
