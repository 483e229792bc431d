#include "batch.hpp"
#include "support/entries.hpp"

using namespace test;

namespace {

losses::CtcAlignment align(const CtcInputs& x) {
  return losses::ctc_align(x.scores, x.targets, x.input_lengths, x.target_lengths,
                           {.blank = x.blank});
}

void with_each_form(const std::function<void()>& check) {
  for (const bool composed : {false, true}) {
    INFO("composed ", composed);
    const Without<call::CtcAlign> entry(composed);
    check();
  }
}

// The path spells the target, has the best score there is, and agrees with the spans.
void check_path(const CtcSample& sample, const losses::CtcAlignment& alignment, int64_t n) {
  const std::vector<int64_t> path = alignment.path.select(0, n).to_vector<int64_t>();
  double score = 0;
  std::vector<int64_t> spelled;
  Values starts(alignment.starts.size(1), -1);
  Values ends = starts;
  for (int64_t t = 0; t < sample.frames(); ++t) {
    score += sample.scores.at(t * sample.classes + path[t]);
    if (path[t] == sample.blank) continue;
    if (t == 0 || path[t] != path[t - 1]) {
      starts.at(spelled.size()) = static_cast<double>(t);
      spelled.push_back(path[t]);
    }
    ends[spelled.size() - 1] = static_cast<double>(t + 1);
  }
  CHECK(spelled == sample.labels);
  CHECK(close(Values{score}, {reference_best_score(sample)}, 1e-12));
  CHECK(close(alignment.score.select(0, n), {score}, 1e-6));
  CHECK(close(alignment.starts.select(0, n), starts));
  CHECK(close(alignment.ends.select(0, n), ends));
}

}  // namespace

TEST_CASE("an alignment worked by hand") {
  // The likeliest classes spell "1 1 0 2 2", but the target needs a blank between two 2s.
  Values scores{.1, .8, .1, .3, .6, .1, .5, .1, .4, .4, .1, .5, .1, .2, .7};
  for (double& score : scores) score = std::log(score);
  const CtcSample short_one{Values(6, -1), 3, {1, 1}};
  with_each_form([&] {
    const losses::CtcAlignment alignment =
        align(CtcInputs::of({{scores, 3, {1, 2, 2}}, short_one}));
    CHECK(close(alignment.path, {1, 1, 2, 0, 2, -1, -1, -1, -1, -1}));
    CHECK(close(alignment.starts, {0, 2, 4, -1, -1, -1}));
    CHECK(close(alignment.ends, {2, 3, 5, -1, -1, -1}));
    CHECK(close(alignment.label_scores, {0.7, 0.4, 0.7, 0, 0, 0}, 1e-6));
    CHECK(close(alignment.score, {std::log(.8 * .6 * .4 * .4 * .7), -inf}, 1e-6));
  });
}

TEST_CASE("alignments are the best paths") {
  CtcSample tied = random_sample(30, 5, 7, 6, 2);
  tied.scores.assign(tied.scores.size(), -1);
  const std::vector<CtcSample> samples{
      random_sample(200, 5, 60, 1, 2),  random_sample(9, 5, 0, 2, 2),
      random_sample(0, 5, 0, 3, 2),     random_sample(1, 5, 1, 4, 2),
      random_sample(900, 5, 600, 5, 2), tied};
  with_each_form([&] {
    for (const DType type : {DType::float32, DType::float64}) {
      const losses::CtcAlignment alignment = align(CtcInputs::of(samples, type));
      for (int64_t n = 0; n < std::ssize(samples); ++n) check_path(samples[n], alignment, n);
    }
  });
}

TEST_CASE("alignment of nothing, and of bad input") {
  with_each_form([] {
    CHECK(close(align(CtcInputs::of({random_sample(0, 3, 0, 1), random_sample(0, 3, 1, 2)})).score,
                {0, -inf}));
    const Tensor none = integers({});
    CHECK(align({zeros({3, 0, 2}, {.device = device()}), none.reshape({0, 4}), none, none})
              .starts.shape() == Shape{0, 4});

    CtcSample sample = random_sample(4, 3, 1, 1);
    sample.labels = {1};
    sample.scores[2] = not_a_number;  // in a class that the target does not use
    const losses::CtcAlignment poisoned = align(CtcInputs::of({sample}));
    CHECK(close(poisoned.score, {not_a_number}));
    CHECK(close(poisoned.path, {-1, -1, -1, -1}));
    sample.labels = {3};
    CHECK(throws([&] { align(CtcInputs::of({sample})); }, "targets[0][0] is 3"));
  });
}
