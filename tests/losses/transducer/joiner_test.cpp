// The loss from a joiner, against the loss from its logits in float64.
#include "support/entries.hpp"
#include "support/golden.hpp"

using namespace test;
using namespace reel::losses;

namespace {

Tensor sample(const Shape& shape, uint64_t seed) {
  return make(random_values(shape.product(), seed), shape);
}

struct Problem {
  Tensors inputs;
  Tensor targets, frames, labels;
  TransducerOptions options;

  Problem(int64_t batch, int64_t time, int64_t longest, int64_t width, int64_t classes,
          TransducerOptions given)
      : targets(1 +
                arange(batch * longest, device()).reshape({batch, longest}) * 7 % (classes - 1)),
        frames(time - arange(batch, device()) * 5 % time),
        labels(longest - arange(batch, device()) * 3 % (longest + 1)),
        options(std::move(given)) {
    options.reduction = Reduction::none;
    const int64_t outputs = classes + std::ssize(options.durations);
    inputs = {sample({batch, time, width}, 1), sample({batch, longest + 1, width}, 2),
              sample({outputs, width}, 3) / 8, sample({outputs}, 4)};
  }

  Tensor logits(const Tensors& x) const {
    const Tensor both = x[0].unsqueeze(2) + x[1].unsqueeze(1);
    return linear(options.activation == JoinerActivation::relu ? relu(both) : tanh(both), x[2],
                  x[3]);
  }

  // The losses and the four gradients.
  Tensors results(Tensors x, DType type, bool from_joiner = true) const {
    const Autocast precision(size_of(type) == 2 ? type : DType::float32);
    Tape tape;
    for (Tensor& each : x) each = tape.watch(each.to(lane_of(type)));
    Tensors all{from_joiner
                    ? transducer_from_joiner(spoiled(x[0], frames), spoiled(x[1], labels + 1), x[2],
                                             x[3], targets, frames, labels, options)
                    : transducer(logits(x), targets, frames, labels, options)};
    const Gradients gradients = tape.backward(sum(all[0] * (1 + arange(frames.numel(), device()))));
    for (const Tensor& each : x) all.push_back(gradients[each]);
    return all;
  }

  static Tensor spoiled(const Tensor& x, const Tensor& lengths) {
    return where(length_mask(lengths, x.size(1)).unsqueeze(2), x, not_a_number);
  }
};

void check_close(const Tensors& got, const Tensors& expected, double most) {
  for (size_t i = 0; i < got.size(); ++i) {
    INFO("result ", i);
    CHECK(amax(abs(got[i] - expected[i])).item<double>() <=
          most * amax(abs(expected[i])).item<double>());
  }
}

}  // namespace

TEST_CASE("the loss from a joiner, by its kernel and a few frames at a time") {
  for (const Problem& p :
       {Problem(3, 23, 9, 19, 7, {}), Problem(2, 70, 30, 16, 1100, {.fast_emit = 0.1}),
        Problem(3, 23, 9, 24, 5,
                {.zero_infinity = true,
                 .durations = {0, 1, 3},
                 .sigma = 0.05,
                 .activation = JoinerActivation::relu})}) {
    const Tensors expected = p.results(p.inputs, DType::float64, false);
    check_close(p.results(p.inputs, DType::float64), expected, 1e-12);
    for (const bool removed : {false, true}) {
      const Without<call::Joiner> without(removed);
      const Tensors got = p.results(p.inputs, DType::float32);
      check_close(got, expected, 1e-5);
      CHECK(close(joined(p.results(p.inputs, DType::float32)), values_of(joined(got))));
      check_close(compile([&](const Tensors& x) { return p.results(x, DType::float32); })(p.inputs),
                  expected, 1e-5);
    }
    check_close(p.results(p.inputs, DType::float16), expected, 1e-2);
  }
}

TEST_CASE("a 16-bit joiner, at the edges of its tiles and over several chunks" *
          doctest::skip(on_cpu())) {
  const TransducerOptions tdt{.blank = 0, .durations = {0, 1, 2, 3, 4}, .sigma = 0.02};
  for (const Problem& p :
       {Problem(1, 1, 0, 8, 2, {}), Problem(3, 23, 9, 136, 31, {.fast_emit = 0.1}),
        Problem(3, 300, 37, 40, 29, tdt), Problem(2, 19, 33, 64, 64, {}),
        Problem(2, 19, 33, 64, 65, {}), Problem(3, 1500, 700, 8, 40, {}),
        Problem(4000, 100, 60, 8, 40, {}), Problem(2, 40, 1100, 8, 5, {}),
        Problem(4, 40, 17, 264, 254, tdt), Problem(2, 33, 9, 640, 256, tdt),
        Problem(5, 70, 30, 72, 1025, {.activation = JoinerActivation::relu}),
        Problem(3, 90, 40, 64, 20001, {})}) {
    INFO(to_string(p.inputs[2].shape()));
    const Tensors expected = p.results(p.inputs, DType::float32, false);
    const Tensors got = p.results(p.inputs, DType::float16);
    check_close(got, expected, 5e-3);
    check_close(p.results(p.inputs, DType::bfloat16), expected, 4e-2);
    auto step = compile([&](const Tensors& x) { return p.results(x, DType::float16); });
    for (int round = 0; round < 2; ++round) check_close(step(p.inputs), got, 0);
    INFO(step.explain());
    CHECK(has_hopper_kernels() == (step.explain().find("declined: joiner") == std::string::npos));
  }
}

TEST_CASE("a 16-bit joiner drops the values that the float32 one does" * doctest::skip(on_cpu())) {
  for (const JoinerActivation activation : {JoinerActivation::tanh, JoinerActivation::relu}) {
    for (const int64_t classes : {30, 1100}) {
      const Problem p(5, 170, 90, 72, classes, {.activation = activation, .dropout = 0.25});
      const auto results = [&](DType type) {
        manual_seed(5);
        return p.results(p.inputs, type);
      };
      check_close(results(DType::float16), results(DType::float32), 1e-2);
    }
  }
}

TEST_CASE("a float16 joiner's gradient survives any scale, and NaN in a sample that has none" *
          doctest::skip(!has_hopper_kernels())) {
  const Problem p(3, 23, 9, 16, 7, {});
  const Tensors& x = p.inputs;
  const auto gradient = [&](const Tensor& encoded, double scale) {
    const Autocast precision(DType::float16);
    Tape tape;
    const Tensor weight = tape.watch(x[2]);
    const Tensor losses = transducer_from_joiner(encoded, x[1], weight, x[3], p.targets, p.frames,
                                                 p.labels, p.options);
    return tape.backward(sum(losses.slice(0, 1)) * scale)[weight] / scale;
  };
  const Tensor expected = gradient(x[0], 1);
  for (const double scale : {1e-9, -1e9}) check_close({gradient(x[0], scale)}, {expected}, 5e-3);
  check_close({gradient(where(arange(3, device()).reshape({3, 1, 1}) == 0, not_a_number, x[0]), 1)},
              {expected}, 0);
}

TEST_CASE("a joiner's gradient is that of the values that it dropped") {
  for (const JoinerActivation activation : {JoinerActivation::tanh, JoinerActivation::relu}) {
    const Problem p(2, 70, 30, 7, 1100, {.activation = activation, .dropout = 0.25});
    const auto results = [&](const Tensors& x) {
      manual_seed(5);
      return p.results(x, DType::float32);
    };
    const Tensors got = results(p.inputs);
    CHECK(!close(got[0], values_of(p.results(p.inputs, DType::float32)[0]), 1e-4));
    for (const size_t i : {0, 2}) {  // along the gradient, the loss rises by its norm
      const double slope = norm(got[i + 1]).item<double>();
      const auto moved = [&](double by) {
        Tensors x = p.inputs;
        x[i] = x[i] + got[i + 1] * (by / slope);
        return sum(results(x)[0].to(DType::float64) * make({1, 2})).item<double>();
      };
      CHECK((moved(0.01) - moved(-0.01)) / 0.02 == doctest::Approx(slope).epsilon(0.02));
    }
    const Without<call::Joiner> without;
    check_close(results(p.inputs), got, 1e-5);
  }
}

TEST_CASE("a joiner's alignment is that of its logits") {
  const Problem p(3, 23, 9, 19, 7, {.durations = {0, 1, 2}});
  const Tensors& x = p.inputs;
  const TransducerAlignment got = transducer_align_from_joiner(x[0], x[1], x[2], x[3], p.targets,
                                                               p.frames, p.labels, p.options);
  const TransducerAlignment expected =
      transducer_align(p.logits(x), p.targets, p.frames, p.labels, p.options);
  CHECK(close(joined({got.frames, got.durations, got.label_scores, got.score}),
              values_of(joined(
                  {expected.frames, expected.durations, expected.label_scores, expected.score})),
              1e-5));
  const auto frame = got.frames.slice({{1, 2}, {2, 3}}).item<int64_t>();
  const auto label = p.targets[1][2].item<int64_t>();
  CHECK(close(got.label_scores[1][2],
              values_of(softmax(p.logits(x)[1][frame][2].slice(0, 0, 7))[label]), 1e-5));
  CHECK(close(got.frames[1].slice(0, 6), {-1, -1, -1}));
}

TEST_CASE("a joiner holds no logits") {
  const Problem p(8, on_cpu() ? 50 : 400, on_cpu() ? 25 : 200, 8, 2048, {});
  auto step = compile([&](const Tensors& x) { return p.results(x, DType::float32); });
  step(p.inputs);
  CHECK(step.statistics().working_bytes < p.inputs[0].size(1) * p.inputs[1].size(1) * 8 * 2048);
}

TEST_CASE("a joiner's gradients are within 1e-5 of float64's at 3,000 frames and 1,000 labels" *
          doctest::test_suite("long")) {
  Problem p(1, 3000, 1000, 4, 3, {});
  for (const double blank : {0.0, 12.0}) {
    p.inputs[3] = make({blank, 0, 0});
    check_close(p.results(p.inputs, DType::float32), p.results(p.inputs, DType::float64), 1e-5);
  }
}

TEST_CASE("a compiled joiner keeps no dropout mask from the forward for the backward") {
  const int64_t frames = on_cpu() ? 1024 : 16384;  // six pieces
  const auto working_bytes = [&](double dropout) {
    const auto noise = [](const Shape& shape) { return randn(shape, {.device = device()}); };
    auto step = compile([&](const Tensor& encoded, const Tensor& predicted, const Tensor& weight,
                            const Tensor& targets) {
      const Autocast precision(DType::float16);
      Tape tape;
      const Tensor x = tape.watch(encoded);
      return tape.backward(transducer_from_joiner(x, predicted, weight, {}, targets,
                                                  integers({frames}), integers({95}),
                                                  {.dropout = dropout}))[x];
    });
    step(noise({1, frames, 256}), noise({1, 96, 256}), noise({4, 256}),
         randint(1, 4, {1, 95}, device()));
    return step.statistics().working_bytes;
  };
  const int64_t all_masks = frames * 96 * 256;
  CHECK(working_bytes(0.1) - working_bytes(0) < all_masks / 2);
}
