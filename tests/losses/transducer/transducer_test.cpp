#include "support/golden.hpp"
#include "support/twin.hpp"

using namespace test;
using namespace reel::losses;

namespace {

using Integers = std::vector<int64_t>;

// Every path of one sample, walked one by one on the host.
struct Paths {
  Values logits;  // [frames, labels + 1, outputs]
  Integers target;
  int64_t frames, outputs;
  TransducerOptions options;
  double total = 0, best = 0;
  Integers emitted{}, best_emitted{};

  double probability(int64_t t, int64_t u, int64_t output) const {
    const int64_t classes = outputs - std::ssize(options.durations);
    const double* row = &logits[(t * (std::ssize(target) + 1) + u) * outputs];
    double sum = 0;
    for (int64_t c = 0; c < outputs; ++c)
      sum += (c < classes) == (output < classes) ? std::exp(row[c]) : 0;
    return std::exp(row[output]) / sum;
  }

  void walk(int64_t t, int64_t u, double so_far) {
    const int64_t kinds = std::ssize(options.durations);
    for (int64_t k = 0; k < std::max<int64_t>(kinds, 1) && t < frames; ++k) {
      const double p = so_far * std::exp(-options.sigma) *
                       (kinds > 0 ? probability(t, u, outputs - kinds + k) : 1);
      const int64_t rest = kinds > 0 ? options.durations[k] : 1;
      const double after_blank = p * probability(t, u, options.blank);
      if (rest > 0) walk(t + rest, u, after_blank);
      if (rest > 0 && t + rest == frames && u == std::ssize(target)) {
        total += after_blank;
        if (after_blank > best) best_emitted = emitted;
        best = std::max(best, after_blank);
      }
      if (u == std::ssize(target)) continue;
      emitted.push_back(t);
      walk(t + (kinds > 0 ? rest : 0), u + 1, p * probability(t, u, target[u]));
      emitted.pop_back();
    }
  }
};

Tensor sample(const Shape& shape, uint64_t seed) {
  return make(random_values(shape.product(), seed), shape);
}

struct Batch {
  Tensor targets, frames, labels;

  Tensor loss(const Tensor& logits, const TransducerOptions& options) const {
    return transducer(logits, targets, frames, labels, options);
  }
  Tensor gradient(const Tensor& logits, const TransducerOptions& options) const {
    return gradient_of([&](const Tensor& x) { return loss(x, options); }, logits);
  }
};

Batch ragged() {
  return {integers({1, 2, 2, 3, -7, 99, 0, 0, 0, 2, 1, 3}).reshape({4, 3}), integers({5, 6, 2, 0}),
          integers({3, 1, 0, 0})};
}

const std::vector<Integers> kinds{{}, {0, 1, 2}, {1, 3}};

}  // namespace

TEST_CASE("a transducer's loss and best path are those of an enumeration of all paths") {
  for (const Integers& durations : kinds) {
    for (const auto& [frames, target] : std::vector<std::pair<int64_t, Integers>>{
             {1, {}}, {1, {3, 3}}, {4, {0}}, {5, {0, 3, 3}}, {2, {1, 0, 1}}}) {
      const TransducerOptions options{
          .blank = 2, .reduction = Reduction::sum, .durations = durations, .sigma = 0.05};
      const int64_t count = std::ssize(target);
      const Tensor logits = sample({1, frames, count + 1, 4 + std::ssize(durations)}, frames);
      Paths paths{values_of(logits), target, frames, logits.size(3), options};
      paths.walk(0, 0, 1);
      INFO(frames, " frames, ", count, " labels, ", durations.size(), " durations");
      const Batch batch{integers(target).reshape({1, count}), integers({frames}),
                        integers({count})};
      CHECK(close(batch.loss(logits.to(DType::float64), options), {-std::log(paths.total)}, 1e-13));
      for (const DType type : {DType::float32, DType::bfloat16, DType::float16})
        CHECK(close(batch.loss(logits.to(type), options), {-std::log(paths.total)}, 2e-6));
      const TransducerAlignment found =
          transducer_align(logits, batch.targets, batch.frames, batch.labels, options);
      CHECK(close(found.score, {std::log(paths.best)}, 2e-6));
      CHECK(found.frames.to_vector<int64_t>() ==
            (paths.best > 0 ? paths.best_emitted : Integers(count, -1)));
    }
  }
}

TEST_CASE("transducers agree with torchaudio and transformers") {
  const Batch batch{(arange(36, device()) * 5 % 6).reshape({3, 12}), integers({30, 17, 25}),
                    integers({9, 12, 1})};
  for (const bool is_tdt : {false, true}) {
    const TransducerOptions options{.blank = 6,
                                    .reduction = Reduction::none,
                                    .durations = is_tdt ? Integers{0, 1, 2, 4} : Integers(),
                                    .sigma = is_tdt ? 0.05 : 0};
    for (const DType type : {DType::float32, DType::float64}) {
      const Tensor logits = (2 * wave({3, 30, 13, is_tdt ? 11 : 7})).to(type);
      CHECK(close(joined({batch.loss(logits, options), sum(batch.gradient(logits, options), 2)}),
                  values_of(golden("transducer", is_tdt ? "tdt" : "rnnt")), 5e-5));
    }
  }
}

TEST_CASE("a transducer's gradient, with padding that holds NaN, in any layout, and compiled") {
  const Batch batch = ragged();
  const Tensor live =
      (length_mask(batch.frames, 6).unsqueeze(2) & length_mask(batch.labels + 1, 4).unsqueeze(1))
          .unsqueeze(3);
  for (const Integers& durations : kinds) {
    TransducerOptions options{.zero_infinity = true, .durations = durations};
    const Tensor logits = sample({4, 6, 4, 4 + std::ssize(durations)}, 1);
    const Tensor wide = logits.to(DType::float64);
    CHECK(gradcheck([&](const Tensor& x) { return batch.loss(x, options); }, {wide}));
    options.fast_emit = 0.25;
    const Values expected = values_of(batch.gradient(wide, options));
    const Tensor spoiled = where(live, logits, not_a_number);
    CHECK(close(batch.gradient(spoiled.to(DType::float64), options), expected));
    CHECK(close(batch.gradient(spoiled, options), expected, 1e-6));
    CHECK(close(batch.gradient(spoiled.transpose(0, 3).contiguous().transpose(0, 3), options),
                expected, 1e-6));
    CHECK(close(batch.gradient(spoiled.to(DType::float16), options), expected, 1e-3));
    CHECK(close(compile([&](const Tensor& x) { return batch.gradient(x, options); })(spoiled),
                expected, 1e-6));
  }
}

TEST_CASE("a transducer has a second derivative") {
  const Batch batch{integers({1}).reshape({1, 1}), integers({3}), integers({1})};
  CHECK(gradcheck([&](const Tensor& x) { return batch.loss(x, {.durations = {0, 1}}); },
                  {sample({1, 3, 2, 4}, 1).to(DType::float64)}, {.order = 2}));
}

TEST_CASE("FastEmit weighs the gradient through labels, and leaves the loss") {
  // One frame, so one path: a label and then a blank, each at even odds.
  const Batch batch{integers({1}).reshape({1, 1}), integers({1}), integers({1})};
  const Tensor logits = zeros({1, 1, 2, 2}, {.device = device()});
  CHECK(close(batch.loss(logits, {.fast_emit = 0.5}), {std::log(4)}, 1e-6));
  CHECK(close(batch.gradient(logits, {.fast_emit = 0.5}), {0.75, -0.75, -0.5, 0.5}, 1e-6));
}

TEST_CASE("a transducer's sample without a path has an infinite loss and no gradient") {
  const Batch batch{integers({1, 1, 1, 1}).reshape({4, 1}), integers({2, 2, 0, 0}),
                    integers({1, 1, 1, 0})};
  for (const DType type : {DType::float32, DType::float64}) {
    const Tensor logits =
        make({0, 0, 0, -inf, 0, 0, 0, 0}, {4, 1, 1, 2}, type).expand({4, 2, 2, 2});
    CHECK(close(batch.loss(logits, {.reduction = Reduction::none}), {std::log(4), inf, inf, 0},
                1e-6));
    CHECK(close(batch.loss(logits, {.zero_infinity = true, .reduction = Reduction::batch_mean}),
                {std::log(4) / 4}, 1e-6));
    CHECK(close(batch.gradient(logits, {.reduction = Reduction::none}).slice(0, 1), Values(24, 0)));
    CHECK(close(batch.loss(logits * not_a_number, {.zero_infinity = true}), {not_a_number}));
  }
  const Batch none{zeros({0, 1}, {DType::int64, device()}), integers({}), integers({})};
  CHECK(close(none.loss(zeros({0, 2, 2, 2}, {.device = device()}), {}), {0}));
}

TEST_CASE("a transducer refuses bad labels, lengths and options") {
  const Tensor logits = sample({4, 6, 4, 4}, 1);
  const auto refuses = [&](const Batch& batch, const TransducerOptions& options,
                           const std::string& words) {
    return throws([&] { batch.loss(logits, options); }, "transducer: " + words);
  };
  const auto [targets, frames, labels] = ragged();
  CHECK(refuses({targets, frames, integers({3, 2, 0, 0})}, {},
                "targets[1][1] is -7, but there are 4 classes"));
  CHECK(refuses({targets, frames, integers({3, 1, 1, 0})}, {},
                "targets[2][0] is 0, which is the blank"));
  CHECK(
      refuses({targets, frames + 1, labels}, {}, "input_lengths[1] is 7, but there are 6 frames"));
  CHECK(refuses({targets, frames, labels + 1}, {},
                "target_lengths[0] is 4, but there is room for 3"));
  CHECK(refuses({targets.slice(1, 1), frames, labels}, {},
                "targets is int64 [4, 2], but must be integers [4, 3]"));
  CHECK(refuses(ragged(), {.blank = 3, .durations = {1}}, "blank is 3, but there are 3 classes"));
  CHECK(refuses(ragged(), {.durations = {1, 1}}, "the durations are [1, 1]"));
  CHECK(refuses(ragged(), {.sigma = -1}, "sigma is -1"));
}

TEST_CASE("a transducer's gradient is within 1e-6 of float64's at 3,000 frames and 1,000 labels" *
          doctest::test_suite("long")) {
  const Batch batch{(1 + arange(1000, device()) % 2).unsqueeze(0), integers({3000}),
                    integers({1000})};
  manual_seed(1);
  const Tensor noise = randn({1, 3000, 1001, 3}, {.device = device()});
  for (const Tensor& logits :
       {noise, 0.1 * noise + make({12, 0, 0})}) {  // the second has only blanks
    const TransducerOptions options{.reduction = Reduction::sum};
    const auto error = amax(abs(batch.gradient(logits, options) -
                                batch.gradient(logits.to(DType::float64), options)))
                           .item<double>();
    logging::debug("the largest error is ", error);
    CHECK(error < 1e-6);
  }
}

// With equal logits, each of the C(T + U - 1, U) paths has T + U steps of 1 / classes. All end with
// the last cell's blank, which lies past 2^31.
TEST_CASE("a lattice of over 2^31 logits" * doctest::test_suite("long")) {
  constexpr int64_t frames = 600, labels = 450, classes = 8192;
  const double expected = (frames + labels) * std::log(classes) - std::lgamma(frames + labels) +
                          std::lgamma(labels + 1) + std::lgamma(frames);
  const Tensor targets = ones({1, labels}, {DType::int64, device()});
  const auto none = [](const Shape& shape, DType type = DType::float32) {
    return zeros(shape, {type, device()});
  };
  const TransducerOptions options{.reduction = Reduction::sum};
  CHECK(close(
      transducer_from_joiner(none({1, frames, 8}), none({1, labels + 1, 8}), none({classes, 8}), {},
                             targets, integers({frames}), integers({labels}), options),
      {expected}, 1e-6));
  if (on_cpu()) return;  // the rest takes 13 GB
  Tape tape;
  const Tensor logits = tape.watch(none({1, frames, labels + 1, classes}, DType::bfloat16));
  const Tensor loss = transducer(logits, targets, integers({frames}), integers({labels}), options);
  CHECK(close(loss, {expected}, 1e-6));
  CHECK(close(tape.backward(loss)[logits][0][frames - 1][labels].slice(0, 0, 2),
              {-1, 1.0 / classes}, 1e-3));
}
