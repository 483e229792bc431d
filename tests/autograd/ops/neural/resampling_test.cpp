#include <algorithm>

#include "support/check_op.hpp"

using namespace test;

namespace {

// Output i of a line.
using LineRule = std::function<double(const Values& line, int64_t i, int64_t outputs)>;

// Applies the rule along each spatial axis in turn.
Reference separable(const std::function<int64_t(int axis, int64_t inputs)>& outputs,
                    const LineRule& rule) {
  return [=](const Hosts& inputs) {
    Host x = inputs[0];
    for (int axis = 1; axis + 1 < x.shape.size(); ++axis) {
      const int64_t size = outputs(axis - 1, x.shape[axis]);
      x = Host::generate(x.shape.with(axis, size),
                         [&](Index i) { return rule(x.line(axis, i), i[axis], size); });
    }
    return x;
  };
}

double total(const Values& line, int64_t first, int64_t end) {
  double sum = 0;
  for (int64_t i = std::max<int64_t>(first, 0); i < std::min(end, std::ssize(line)); ++i)
    sum += line[i];
  return sum;
}

void check_pool(int64_t kernel, int64_t stride, int64_t padding, bool counts_padding,
                const std::vector<std::vector<Shape>>& shapes) {
  const auto outputs = [=](int, int64_t inputs) {
    return (inputs + 2 * padding - kernel) / stride + 1;
  };
  const auto mean = [=](const Values& line, int64_t i, int64_t) {
    const int64_t first = i * stride - padding;
    const double inside = total(Values(line.size(), 1), first, first + kernel);
    return total(line, first, first + kernel) /
           (counts_padding ? static_cast<double>(kernel) : inside);
  };
  check_op({.op = nn::AvgPool{kernel, {stride, padding, false, counts_padding}},
            .reference = separable(outputs, mean),
            .shapes = shapes,
            .takes = Takes::floats,
            .may_be_large = true});
}

LineRule interpolation(const InterpolateOptions& options) {
  return [=](const Values& line, int64_t i, int64_t outputs) {
    const int64_t inputs = std::ssize(line);
    if (options.mode == Interpolation::nearest) return line[i * inputs / outputs];
    const auto ratio = [](int64_t a, int64_t b) {
      return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
    };
    const double place = options.align_corners ? ratio(i * (inputs - 1), outputs - 1)
                                               : ratio((2 * i + 1) * inputs - outputs, 2 * outputs);
    const double t = place - std::floor(place);
    const auto at = [&](int k) {
      return line[std::clamp<int64_t>(std::lround(std::floor(place)) + k, 0, inputs - 1)];
    };
    if (options.mode == Interpolation::linear) return std::lerp(at(0), at(1), t);
    // Keys's kernel is the Hermite spline with these slopes.
    const double start = 0.75 * (at(1) - at(-1));
    const double end = 0.75 * (at(2) - at(0));
    return std::lerp(at(0), at(1), t * t * (3 - 2 * t)) + t * (1 - t) * ((1 - t) * start - t * end);
  };
}

// Growing and shrinking, by a little and by much, and past a stretch of a row.
const std::vector<std::pair<Shape, Dims>> resizings{
    {{1, 3, 4, 2}, {5, 3}},      {{2, 5, 7, 17}, {10, 7}}, {{1, 3, 9, 136}, {2, 17}},
    {{1, 2, 2, 38}, {24, 25}},   {{1, 41, 37, 3}, {2, 1}}, {{1, 57, 3}, {683}},
    {{2, 2, 5, 3, 4}, {3, 2, 7}}};

void check_resizing(const std::function<Tensor(const Tensor&, const Dims&)>& op,
                    const LineRule& rule) {
  for (const auto& resizing : resizings) {
    const Dims& sizes = resizing.second;
    check_op({.op = [&](const Tensor& x) { return op(x, sizes); },
              .reference = separable([&](int axis, int64_t) { return sizes[axis]; }, rule),
              .shapes = {{resizing.first}},
              .takes = Takes::floats,
              .may_be_large = true});
  }
}

}  // namespace

TEST_CASE("avg_pool") {
  for (const bool counts_padding : {true, false}) {
    check_pool(3, 1, 1, counts_padding, {{{1, 3, 4, 2}}, {{2, 5, 17, 136}}, {{1, 2049, 1}}});
    check_pool(9, 1, 4, counts_padding, {{{2, 11, 10, 3}}});
  }
  check_pool(2, 2, 0, true, {{{2, 7, 9, 17}}, {{1, 4, 5, 6, 8}}});
  check_pool(2, 5, 1, false, {{{2, 13, 9, 4}}});
  check_pool(1025, 300, 0, true, {{{1, 1700, 2}}});
}

TEST_CASE("interpolate") {
  for (const InterpolateOptions& options :
       std::vector<InterpolateOptions>{{Interpolation::nearest},
                                       {Interpolation::linear},
                                       {Interpolation::linear, true},
                                       {Interpolation::cubic},
                                       {Interpolation::cubic, true}}) {
    check_resizing(
        [&](const Tensor& x, const Dims& sizes) { return interpolate(x, sizes, options); },
        interpolation(options));
  }
}

TEST_CASE("adaptive_avg_pool") {
  check_resizing([](const Tensor& x, const Dims& sizes) { return adaptive_avg_pool(x, sizes); },
                 [](const Values& line, int64_t i, int64_t outputs) {
                   const int64_t first = i * std::ssize(line) / outputs;
                   const int64_t end = ((i + 1) * std::ssize(line) + outputs - 1) / outputs;
                   return total(line, first, end) / static_cast<double>(end - first);
                 });
}

TEST_CASE("resampling keeps an infinity to its own windows and channel") {
  const Tensor x = make({1, 2, inf, 4, 5, 6, 7, 8}, {1, 4, 2});
  CHECK(close(avg_pool(x, 2, {.stride = 1}), {inf, 3, inf, 5, 6, 7}));
}

TEST_CASE("the resampling kernel has second derivatives, and compiles") {
  const auto f = [](const Tensor& x) { return square(avg_pool(x, 2, {.stride = 1})); };
  const auto twice = [&](const Tensor& x) {
    return gradient_of([&](const Tensor& y) { return gradient_of(f, y); }, x);
  };
  const Tensor x = make({1, 2, 4}, {1, 3, 1});
  CHECK(close(twice(x), {1, 2, 1}));
  CHECK(close(compile(twice)(x), {1, 2, 1}));
}
