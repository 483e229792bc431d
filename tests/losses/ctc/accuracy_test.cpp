// float32 against float64 on long input, with a label for every four frames.
#include <algorithm>

#include "batch.hpp"

using namespace test;

namespace {

constexpr int64_t classes = 32;

CtcSample sample_of(const std::string& kind, int64_t frames) {
  CtcSample sample = random_sample(frames, classes, frames / 4, 1);
  const std::vector<int64_t> believed = random_sample(0, classes, frames / 4, 2).labels;
  if (kind == "all zero") std::ranges::fill(sample.scores, 0);
  for (int64_t t = 0; t < frames; ++t) {
    double* frame = &sample.scores[t * classes];
    if (kind == "only blanks") frame[0] = 20;
    if (kind == "wrong transcript") frame[t % 4 < 2 ? believed[t / 4] : 0] = 20;
  }
  return sample;
}

void check_accuracy(int64_t frames) {
  for (const std::string kind : {"random", "all zero", "only blanks", "wrong transcript"}) {
    INFO(kind, ", ", frames, " frames");
    const CtcSample sample = sample_of(kind, frames);
    const CtcAnswer expected = reference_ctc(sample, true);
    const CtcInputs::Outcome outcome = CtcInputs::of({sample}).run(true);
    CHECK(close(outcome.losses, {expected.loss}, 1e-6));
    const Tensor exact = make(expected.gradient, outcome.gradient.shape(), DType::float64);
    const auto error = amax(abs(outcome.gradient - exact)).item<double>();
    logging::debug("CTC's gradient error, ", kind, ", ", frames, " frames: ", error);
    CHECK(error <= 1e-5);
  }
}

}  // namespace

TEST_CASE("CTC's gradient is within 1e-5 at 500 and 2,000 frames") {
  check_accuracy(500);
  check_accuracy(2000);
}

TEST_CASE("CTC's gradient is within 1e-5 at 8,000 and 20,000 frames" *
          doctest::test_suite("long")) {
  check_accuracy(8000);
  check_accuracy(20'000);
}
