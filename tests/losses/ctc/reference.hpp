// CTC for one sample, in plain loops over float64 logarithms. It shares nothing with the library,
// and is itself checked against ctc_cases.json.
#pragma once

#include <cstdint>
#include <vector>

namespace test {

struct CtcSample {
  std::vector<double> scores;  // [frames, classes]
  int64_t classes = 0;
  std::vector<int64_t> labels;
  int64_t blank = 0;

  int64_t frames() const { return std::ssize(scores) / classes; }
};

struct CtcAnswer {
  double loss;
  std::vector<double> gradient;  // as the scores
};

CtcAnswer reference_ctc(const CtcSample& sample, bool from_logits);

/// The score of the best alignment, or -inf.
double reference_best_score(const CtcSample& sample);

/// Of each row of `classes` values.
std::vector<double> reference_log_softmax(std::vector<double> scores, int64_t classes);

}  // namespace test
