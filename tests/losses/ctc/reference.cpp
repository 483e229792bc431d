#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace test {
namespace {

using Row = std::vector<double>;

constexpr double never = -std::numeric_limits<double>::infinity();

double log_sum(double a, double b) {
  const double high = std::max(a, b);
  const double gap = std::min(a, b) - high;
  return gap > -40 ? high + std::log(1 + std::exp(gap)) : high;
}

double best_of(double a, double b) { return std::max(a, b); }

// The target with a blank around every label.
std::vector<int64_t> states_of(const CtcSample& sample) {
  std::vector<int64_t> states(2 * sample.labels.size() + 1, sample.blank);
  for (size_t i = 0; i < sample.labels.size(); ++i) states[2 * i + 1] = sample.labels[i];
  return states;
}

Row start(size_t states) {
  Row row(states, never);
  row[0] = 0;
  return row;
}

template <auto join>
void advance(Row& row, const std::vector<int64_t>& states, const double* scores) {
  for (auto s = std::ssize(row) - 1; s >= 0; --s) {
    if (s >= 1) row[s] = join(row[s], row[s - 1]);
    if (s >= 2 && states[s] != states[s - 2]) row[s] = join(row[s], row[s - 2]);
    if (scores != nullptr) row[s] += scores[states[s]];
  }
}

}  // namespace

Row reference_log_softmax(Row scores, int64_t classes) {
  for (auto row = scores.begin(); row != scores.end(); row += classes) {
    const double peak = *std::max_element(row, row + classes);
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum += std::exp(row[c] - peak);
    for (int64_t c = 0; c < classes; ++c) row[c] = row[c] - peak - std::log(sum);
  }
  return scores;
}

CtcAnswer reference_ctc(const CtcSample& sample, bool from_logits) {
  const int64_t classes = sample.classes;
  const Row scores = from_logits ? reference_log_softmax(sample.scores, classes) : sample.scores;
  std::vector<int64_t> states = states_of(sample);
  std::vector<Row> alphas;
  Row row = start(states.size());
  for (int64_t t = 0; t < sample.frames(); ++t) {
    advance<log_sum>(row, states, &scores[t * classes]);
    alphas.push_back(row);
  }
  advance<log_sum>(row, states, nullptr);
  CtcAnswer answer{-row.back(), Row(scores.size())};
  if (row.back() == never) return answer;

  std::ranges::reverse(states);
  row = start(states.size());
  for (int64_t t = sample.frames() - 1; t >= 0; --t) {
    advance<log_sum>(row, states, nullptr);
    double* gradient = &answer.gradient[t * classes];
    for (size_t s = 0; s < states.size(); ++s) {
      const double share = alphas[t][states.size() - 1 - s] + row[s] + answer.loss;
      if (share > -60) gradient[states[s]] -= std::exp(share);
      row[s] += scores[t * classes + states[s]];
    }
    for (int64_t c = 0; from_logits && c < classes; ++c)
      gradient[c] += std::exp(scores[t * classes + c]);
  }
  return answer;
}

double reference_best_score(const CtcSample& sample) {
  const std::vector<int64_t> states = states_of(sample);
  Row row = start(states.size());
  for (int64_t t = 0; t < sample.frames(); ++t)
    advance<best_of>(row, states, &sample.scores[t * sample.classes]);
  advance<best_of>(row, states, nullptr);
  return row.back();
}

}  // namespace test
